/* The host's side of --ray-join and --ray-workers: other jobs and steps that lend their nodes. */
#include <stdlib.h>

#include "server/cluster.h"
#include "util/hostlist.h"
#include "util/message.h"

static void say_of_nodes(const struct party *party, const char *what)
{
    AUTO_STRV struct strv names = {0};
    const struct node *node;
    int64_t job = 0;

    for_each_node (node, party->cluster) {
        if (node->party == party && node_is_alive(node)) {
            strv_add(&names, node_name(node));
            job = get_number(node->record, "job");
        }
    }
    AUTO_FREE char *list = hostlist_compress(&names);
    if (names.count > 0)
        say("%s of job %lld %s the cluster", list, (long long)job, what);
}

static void send_away(struct party *party, bool keep_logs)
{
    struct node *node;

    if (party->has_joined && !party->is_leaving)
        say_of_nodes(party, "left");
    party->is_leaving = true;
    for_each_node (node, party->cluster) {
        if (node->party == party)
            node_stop(node, keep_logs, true);
    }
}

void guest_fail(struct party *party, const char *text, bool is_by_slurm)
{
    json_t *report = message_with_text(MESSAGE_FAILED, "%s", text);

    put_flag(report, "by_slurm", is_by_slurm);
    channel_send(party->channel, report);
    send_away(party, true);
}

static void on_message(void *context, struct channel *channel, json_t *message)
{
    struct party *party = context;
    struct cluster *cluster = party->cluster;

    (void)channel;
    if (message_type(message) == MESSAGE_LEAVE) {
        send_away(party, get_flag(message, "logs"));
    } else if (message_type(message) == MESSAGE_FAILED) {
        agent_never_called(cluster, (uint32_t)get_number(message, "job"), get_text(message, "node"),
                           get_text(message, "text"));
    }
    cluster_advance(cluster);
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct party *party = context;

    (void)channel, (void)reason;
    party->channel = NULL;
    send_away(party, true);
    cluster_advance(party->cluster);
}

void guest_called(struct cluster *cluster, struct channel *channel, json_t *request)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct party *party = allocate(sizeof(*party));

    *party =
        (struct party){.cluster = cluster, .channel = channel, .request = json_incref(request)};
    TAILQ_INSERT_TAIL(&cluster->guests, party, link);
    channel_set_handler(channel, &handler, party);
    cluster_advance(cluster);
}

static void admit(struct party *party)
{
    struct cluster *cluster = party->cluster;
    json_t *answer = message_new(MESSAGE_ADMITTED), *new_nodes = list_new(), *share;
    json_t *start = json_object_get(party->request, "start");
    json_t *client_env = json_object_get(party->request, "profile");
    size_t i;

    json_array_foreach (json_object_get(party->request, "nodes"), i, share) {
        if (!node_find(cluster, get_number(share, "job"), get_text(share, "name"))) {
            node_add(party, share);
            list_add(new_nodes, json_incref(share));
        }
    }
    party->is_admitted = true;
    party->minimum =
        (size_t)setting_count(party_settings(party), OPTION_MIN_NODES, (int64_t)party->alive);
    put(answer, "nodes", new_nodes);
    put_text(answer, "control", cluster->control);
    channel_send(party->channel, answer);
    if (start && cluster->state == CLUSTER_WAITING)
        cluster_start_ray(cluster, json_incref(client_env ? client_env : start), true);
}

/* Whether all the party's nodes that are not gone are in that state. */
static bool all_are(const struct party *party, enum node_state state)
{
    const struct node *node;

    for_each_node (node, party->cluster) {
        if (node->party == party && node->state != state && node->state != NODE_GONE)
            return false;
    }
    return true;
}

static void welcome(struct party *party)
{
    struct cluster *cluster = party->cluster;
    const json_t *first = json_array_get(json_object_get(party->request, "nodes"), 0);
    const struct node *leaders =
        node_find(cluster, get_number(first, "job"), get_text(first, "name"));
    json_t *answer = message_new(MESSAGE_JOINED);

    party->has_joined = true;
    say_of_nodes(party, "joined");
    activity_watch_guest(party);
    put(answer, "status", cluster_status(cluster));
    put_text(answer, "token", cluster->token);
    put(answer, "here", leaders ? json_incref(json_object_get(leaders->proof, "variables")) : NULL);
    channel_send(party->channel, answer);
}

static void forget(struct party *party)
{
    struct cluster *cluster = party->cluster;
    json_t *farewell = message_new(MESSAGE_ENDED);

    if (party->has_kept_logs)
        party_say(party, "Ray's logs are in %s", get_text(party->request, "logs"));
    put_flag(farewell, "failed", cluster->has_failed);
    channel_send(party->channel, farewell);
    channel_close(party->channel);
    nodes_remove_party(party);
    TAILQ_REMOVE(&cluster->guests, party, link);
    json_decref(party->request);
    free(party);
}

static void advance(struct party *party)
{
    enum cluster_state state = party->cluster->state;

    if (party->is_leaving || state >= CLUSTER_STOPPING) {
        if (all_are(party, NODE_GONE))
            forget(party);
        return;
    }
    if (state >= CLUSTER_WAITING && !party->is_admitted)
        admit(party);
    state = party->cluster->state;
    if (!party->has_joined && ((state == CLUSTER_WAITING && all_are(party, NODE_IDLE)) ||
                               (state == CLUSTER_READY && all_are(party, NODE_RUNNING))))
        welcome(party);
}

void guests_advance(struct cluster *cluster)
{
    for (struct party *party = TAILQ_FIRST(&cluster->guests), *next; party; party = next) {
        next = TAILQ_NEXT(party, link);
        advance(party);
    }
}
