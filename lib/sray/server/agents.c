/* What agents say, and what each message means for their node. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "ray/log_files.h"
#include "ray/start_line.h"
#include "server/cluster.h"
#include "util/units.h"

static char *log_folder_of(const struct node *node)
{
    char *path = format("%s/%s", get_text(node->party->request, "logs"), node_name(node));
    int64_t component = get_number(node->record, "component");

    if (component > 0)
        append(&path, "+%" PRId64, component);
    return path;
}

static void put_labels(struct node *node, json_t *hardware)
{
    json_t *labels = record_new(), *value;
    const char *key;

    put_text(labels, "sray/node", node_name(node));
    put_textf(labels, "sray/job", "%" PRId64, get_number(node->record, "job"));
    put_textf(labels, "sray/component", "%" PRId64, get_number(node->record, "component"));
    json_object_foreach (json_object_get(hardware, "labels"), key, value)
        put(labels, key, json_incref(value));
    put(node->record, "labels", labels);
}

static void on_surveyed(struct node *node, json_t *report)
{
    struct cluster *cluster = node->cluster;
    json_t *record = node->record, *hardware = json_object_get(report, "hardware");
    AUTO_STRV struct strv warnings = get_strv(hardware, "warnings");
    int64_t cpus = get_number(hardware, "cpus"), offered = cpus;

    if (node == cluster->head)
        offered = setting_count(cluster->plan->settings, OPTION_HEAD_CPUS, cpus);
    put_number(record, "cpus", offered);
    put_number(record, "allocated_cpus", cpus);
    put_number(record, "gpus", get_number(hardware, "gpus"));
    put_number(record, "memory", get_number(report, "memory"));
    put_number(record, "object_store", get_number(report, "object_store"));
    node->memory = get_number(report, "memory");
    ray_apply_counts(record, party_settings(node->party));
    put_text(record, "spill", get_text(report, "spill"));
    put_labels(node, hardware);
    put(record, "hardware", json_incref(hardware));
    node_count_in(node, 1);

    for (size_t i = 0; i < warnings.count; i++)
        cluster_warn(cluster, node, warnings.items[i]);
    if (offered > cpus) {
        node_fail(node, (struct failure){.text = format("--ray-head-cpus=%" PRId64
                                                        ", but the job has %s here; "
                                                        "lower it, or ask for more CPUs",
                                                        offered, count_text(cpus, "CPU").text)});
    }
}

static void on_log(struct node *node, const json_t *piece)
{
    AUTO_FREE char *folder = log_folder_of(node);
    const json_t *data = json_object_get(piece, "data");

    if (log_file_store(folder, get_text(piece, "file"), get_flag(piece, "first"),
                       json_string_value(data), json_string_length(data)) < 0) {
        party_say(node->party,
                  "warning: cannot keep logs in %s: %s; choose a folder with --ray-logs", folder,
                  errno == EPERM ? "it is another user's" : strerror(errno));
        node_drop(node);
        return;
    }
    node->party->has_kept_logs = true;
    node_await_stop(node);
    channel_send(node->channel, message_new(MESSAGE_MORE_LOG));
}

/* The answer that each state waits for, and the state that follows. */
static const struct step {
    enum message_type answer;
    enum node_state next;
} steps[NODE_STATE_COUNT] = {
    [NODE_SURVEYING] = {MESSAGE_SURVEYED, NODE_SURVEYED},
    [NODE_PROVING] = {MESSAGE_PROVED, NODE_IDLE},
    [NODE_PREPARING] = {MESSAGE_PREPARED, NODE_PREPARED},
    [NODE_STARTING] = {MESSAGE_STARTED, NODE_RUNNING},
    [NODE_HALTING] = {MESSAGE_HALTED, NODE_IDLE},
};

static void replace(json_t **kept, json_t *message)
{
    json_decref(*kept);
    *kept = json_incref(message);
}

static void on_answer(struct node *node, json_t *answer, enum message_type type)
{
    if (type == MESSAGE_UNKNOWN || steps[node->state].answer != type)
        return; /* to an order that events have overtaken */
    node_set_state(node, steps[node->state].next);
    if (node->state != NODE_PREPARED)
        timer_stop(&node->timer);

    if (type == MESSAGE_SURVEYED)
        on_surveyed(node, answer);
    if (type == MESSAGE_PROVED)
        replace(&node->proof, answer);
    if (type == MESSAGE_PREPARED)
        replace(&node->software, answer);
    if (type == MESSAGE_PREPARED && node != node->cluster->head)
        json_object_del(answer, "env"); /* large, and only the head's is compared with */
    node_advance(node);
    cluster_advance(node->cluster);
}

static void on_message(void *context, struct channel *channel, json_t *message)
{
    struct node *node = context;
    enum message_type type = message_type(message);

    (void)channel;
    switch (type) {
    case MESSAGE_FAILED:
        node_fail(node, (struct failure){.text = copy(get_text(message, "text")),
                                         .is_for_good = get_flag(message, "leaving"),
                                         .is_by_slurm = get_flag(message, "by_slurm"),
                                         .is_from_slowness = get_flag(message, "slow"),
                                         .is_of_old_start = node->state == NODE_HALTING,
                                         .has_exposed_token = get_flag(message, "exposed")});
        break;
    case MESSAGE_WARNING:
        cluster_warn(node->cluster, node, get_text(message, "text"));
        break;
    case MESSAGE_CLIENT:
        client_identified(node, message);
        break;
    case MESSAGE_IDENTIFIED:
        clients_all_identified(node);
        break;
    case MESSAGE_ACTIVITY:
        activity_reported(node->cluster, message);
        break;
    case MESSAGE_MEASURED:
        requests_note_measure(node, message);
        break;
    case MESSAGE_GCS_UP:
        if (node->state == NODE_STARTING) {
            put_text(node->software, "session", get_text(message, "session"));
            node_advance(node);
        }
        break;
    case MESSAGE_SETTLED:
        cluster_settle(node->cluster, get_flag(message, "dashboard"));
        break;
    case MESSAGE_LOG:
        on_log(node, message);
        break;
    default:
        on_answer(node, message, type);
    }
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct node *node = context;

    (void)channel;
    node->channel = NULL;
    if (node->state == NODE_STOPPING) {
        node_drop(node);
        return;
    }
    node_fail(node,
              (struct failure){
                  .text = reason && strcmp(reason, strerror(ECONNRESET)) != 0
                              ? format("lost touch (%s); the node or its network is down", reason)
                              : copy("sray's agent was killed, or the node went down"),
                  .is_for_good = true});
}

static json_t *survey_order(const struct node *node)
{
    const json_t *settings = party_settings(node->party);
    json_t *order = message_new(MESSAGE_SURVEY);
    AUTO_FREE char *logs = log_folder_of(node);

    put(order, "share", json_incref(node->share));
    put_text(order, "folder", node->cluster->folder);
    put_text(order, "token", node->cluster->token);
    put_text(order, "object_store", setting(settings, OPTION_OBJECT_STORE));
    put_text(order, "spill", get_text_or(node->share, "spill", setting(settings, OPTION_SPILL)));
    put_text(order, "logs", logs);
    return order;
}

/* For a cluster whose nodes share no subnet, the addresses that they called with are the clue. */
static void note_route(struct node *node, int fd)
{
    AUTO_FREE char *peer = socket_peer(fd), *local = socket_local(fd);
    AUTO_FREE char *from = address_host(peer), *to = address_host(local);
    json_t *head = node->cluster->head->record;

    if (node != node->cluster->head || !json_object_get(head, "reached_from"))
        put_text(node->record, "reached_from", from);
    if (strcmp(from, to) != 0 && node->cluster->state == CLUSTER_GATHERING)
        put_text(head, "reached_from", to);
}

void agent_called(struct cluster *cluster, struct channel *channel, const json_t *hello)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct node *node = node_find(cluster, get_number(hello, "job"), get_text(hello, "node"));

    /* A node that is already a member, or one that the cluster has gone on without. */
    if (!node || node->state != NODE_EXPECTED) {
        channel_send(channel, message_new(MESSAGE_STOP));
        channel_close(channel);
        return;
    }
    node->channel = channel;
    channel_set_handler(channel, &handler, node);
    note_route(node, channel_fd(channel));
    node_set_state(node, NODE_SURVEYING);
    channel_send(channel, survey_order(node));
    if (cluster->count[NODE_EXPECTED] == 0 && cluster->own.alive == cluster->node_count)
        agent_steps_all_have_called();
}

void agent_never_called(void *cluster, uint32_t job, const char *name, const char *why)
{
    struct node *node = node_find(cluster, job, name);

    if (node && node->state == NODE_EXPECTED)
        node_fail(node, (struct failure){.text = copy(why), .is_for_good = true});
}
