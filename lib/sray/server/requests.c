/* Answers sray's commands. A request waits here until the cluster can answer it. */
#include <stdlib.h>

#include "server/cluster.h"
#include "util/clock.h"

enum {
    MEASURE_PATIENCE_MS = 2000
};

struct request {
    struct channel *channel;
    enum message_type type;
    json_t *message;
    struct cluster *cluster;
    bool runs_command; /* it has its answer, and stays until its `sray exec` ends */
    LIST_ENTRY(request) link;
};

static void conclude(struct request *request, json_t *answer)
{
    static const struct channel_handler none = {channel_ignore_message, channel_ignore_close};

    /* The caller hangs up once it has all of what may be a long answer. */
    if (request->channel)
        channel_set_handler(request->channel, &none, NULL);
    channel_send(request->channel, answer);
    LIST_REMOVE(request, link);
    json_decref(request->message);
    free(request);
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct request *request = context;

    (void)channel, (void)reason;
    if (request->runs_command)
        request->cluster->idle_since = clock_ms();
    request->channel = NULL;
    conclude(request, NULL);
}

static json_t *status_answer(const struct cluster *cluster)
{
    json_t *answer = message_new(MESSAGE_STATUS);

    put(answer, "status", cluster_status(cluster));
    put_text(answer, "token", cluster->token);
    return answer;
}

static void end_measuring(void *context)
{
    struct cluster *cluster = context;

    timer_stop(&cluster->measuring);
    cluster->measures_owed = 0;
    requests_advance(cluster);
}

static void start_measuring(struct cluster *cluster)
{
    struct node *node;

    if (cluster->measures_owed > 0)
        return;
    for_each_node (node, cluster) {
        if (node->state == NODE_RUNNING) {
            cluster->measures_owed++;
            channel_send(node->channel, message_new(MESSAGE_MEASURE));
        }
    }
    timer_start(&cluster->measuring, MEASURE_PATIENCE_MS, end_measuring, cluster);
}

void requests_note_measure(struct node *node, const json_t *report)
{
    put_number(node->record, "spilled", get_number(report, "spilled"));
    if (node->cluster->measures_owed > 0 && --node->cluster->measures_owed == 0)
        end_measuring(node->cluster);
}

static void advance_start(struct cluster *cluster, struct request *request)
{
    json_t *client_env = json_object_get(request->message, "profile");

    if (cluster->state == CLUSTER_WAITING) {
        cluster_start_ray(cluster,
                          client_env ? json_incref(client_env) : cluster_reached_env(cluster),
                          get_flag(request->message, "outside"));
    } else if (cluster->state == CLUSTER_READY && get_flag(request->message, "for_exec")) {
        request->runs_command = true;
        channel_send(request->channel, status_answer(cluster));
    } else if (cluster->state == CLUSTER_READY && cluster->is_settled) {
        conclude(request, status_answer(cluster));
    }
}

static void advance(struct cluster *cluster, struct request *request)
{
    if (request->runs_command)
        return;
    if (request->type == MESSAGE_SHUT_DOWN) {
        if (cluster->state == CLUSTER_STOPPED)
            conclude(request, message_new(MESSAGE_ENDED));
    } else if (cluster->state >= CLUSTER_STOPPING) {
        conclude(request,
                 message_with_text(MESSAGE_FAILED, "the cluster has %s",
                                   cluster->has_failed ? "failed; see the job's output" : "ended"));
    } else if (request->type == MESSAGE_BRING_UP) {
        advance_start(cluster, request);
    } else if (request->type != MESSAGE_GET_STATUS) {
        conclude(request,
                 message_with_text(MESSAGE_FAILED, "the job runs an older sray, " SRAY_VERSION
                                                   ", which cannot do that"));
    } else if (cluster->measures_owed == 0 &&
               (cluster->state >= CLUSTER_CHECKING || get_flag(request->message, "at_once"))) {
        conclude(request, status_answer(cluster));
    }
}

void requests_advance(struct cluster *cluster)
{
    for (struct request *request = LIST_FIRST(&cluster->requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        advance(cluster, request);
    }
}

bool requests_have_running_command(const struct cluster *cluster)
{
    const struct request *request;

    LIST_FOREACH (request, &cluster->requests, link) {
        if (request->runs_command)
            return true;
    }
    return false;
}

/* A caller inside the job shares its output, where the failure has just been said. */
void requests_fail_start(struct cluster *cluster, const char *text)
{
    for (struct request *request = LIST_FIRST(&cluster->requests), *next; request; request = next) {
        bool is_outside = get_flag(request->message, "outside");

        next = LIST_NEXT(request, link);
        if (request->type == MESSAGE_BRING_UP && !request->runs_command)
            conclude(request, message_with_text(MESSAGE_FAILED, "%s",
                                                is_outside ? text : "Ray did not start"));
    }
}

void request_received(struct cluster *cluster, struct channel *channel, json_t *message)
{
    static const struct channel_handler handler = {channel_ignore_message, on_close};
    struct request *request = allocate(sizeof(*request));

    *request = (struct request){.channel = channel,
                                .type = message_type(message),
                                .message = json_incref(message),
                                .cluster = cluster};
    LIST_INSERT_HEAD(&cluster->requests, request, link);
    channel_set_handler(channel, &handler, request);

    cluster->expects_outsider |= get_flag(message, "client_follows");
    if (get_flag(message, "measure"))
        start_measuring(cluster);
    if (request->type == MESSAGE_SHUT_DOWN && get_flag(message, "spare_command"))
        cluster_stop(cluster);
    else if (request->type == MESSAGE_SHUT_DOWN)
        cluster_shut_down(cluster, "`sray stop` asked for it");
    requests_advance(cluster);
}
