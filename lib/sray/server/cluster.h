/* What the supervisor's files share. */
#ifndef SRAY_SERVER_CLUSTER_H
#define SRAY_SERVER_CLUSTER_H

#include "proto/channel.h"
#include "proto/ports.h"
#include "server/agent_steps.h"
#include "server/command.h"
#include "server/gcs_proxy.h"

/* A cluster goes through these in order. It goes back, from STARTING to WAITING, only when a failed
 * start is one that the user can try again. */
enum cluster_state {
    CLUSTER_GATHERING, /* the agents call and report */
    CLUSTER_PROVING,   /* they try a network */
    CLUSTER_CHECKING,  /* check=on */
    CLUSTER_WAITING,   /* the command runs; nobody has asked for Ray */
    CLUSTER_STARTING,
    CLUSTER_READY,
    CLUSTER_STOPPING,
    CLUSTER_STOPPED,
};

enum node_state {
    NODE_EXPECTED,
    NODE_SURVEYING,
    NODE_SURVEYED,
    NODE_PROVING,
    NODE_IDLE,
    NODE_PREPARING, /* Python imports Ray */
    NODE_PREPARED,
    NODE_STARTING,
    NODE_RUNNING,
    NODE_FAILING,
    NODE_HALTING, /* then IDLE again */
    NODE_STOPPING,
    NODE_GONE,
    NODE_STATE_COUNT
};

/* The nodes that came together: the cluster's own, or a guest's. */
struct party {
    struct cluster *cluster;
    struct channel *channel; /* a guest's, while it is there */
    json_t *request;         /* as in JOIN */
    size_t alive, minimum;
    int64_t joined_at;
    bool is_admitted, has_joined, is_asked_to_leave, is_leaving, has_kept_logs;
    TAILQ_ENTRY(party) link;
};

struct failure {
    char *text;
    bool was_running, is_for_good, is_by_slurm;
    bool is_from_slowness; /* Ray gave up on its own Python processes */
    bool is_of_old_start;  /* it crossed the order to halt */
    bool has_exposed_token;
};

struct node {
    struct cluster *cluster;
    struct party *party;
    enum node_state state;
    struct channel *channel;
    json_t *record;     /* as `sray status --json` shows it */
    json_t *share;      /* slurm/job.h */
    json_t *proof;      /* its last PROVED */
    json_t *software;   /* its PREPARED, and the session from its GCS_UP */
    json_t *arrivals;   /* at the GCS proxy, for its next IDENTIFY; or NULL */
    struct timer timer; /* for what its state waits for */
    struct failure failure;
    size_t report_index; /* its place in each choice of network */
    int64_t memory;      /* the job's here, whatever Ray is told */
    int restarts;
    bool is_identifying;
    bool is_slow; /* its Python is, so Ray's agents need more time */
    TAILQ_ENTRY(node) link;
};

/* Of the nodes that are alive and have reported. */
struct totals {
    int64_t nodes, cpus, gpus, memory, object_store, fewest_gpus;
};

struct cluster {
    const struct plan *plan;
    enum cluster_state state;
    struct port_block *ports;
    char *folder, *token, *control;

    TAILQ_HEAD(, node) nodes;
    struct node *head;
    json_t *node_index;
    size_t node_count, count[NODE_STATE_COUNT];
    struct totals totals;
    struct party own;
    TAILQ_HEAD(, party) guests;

    json_t *networks; /* those still to try; the first is in use */
    struct child check;

    json_t *client_env;
    char *hosts;           /* as they were when Ray started */
    json_t *driver_ranks;  /* from a step to the first of its tasks that ran a driver */
    json_t *early_clients; /* the client envs of those that came while Ray was starting */
    bool is_settled;       /* the dashboard and `ray status`, which drivers do not need, work too */
    bool has_hook, has_dashboard, can_retry_start, expects_outsider;
    struct node *first_client_node;
    int64_t first_client_pid, start_began, start_ms;

    struct listener listener;
    struct gcs_proxy proxy;
    struct command command;
    struct agent_steps steps;
    LIST_HEAD(, request) requests;
    json_t *warnings_said;
    struct timer progress, inquiry, measuring;
    size_t measures_owed;
    int64_t idle_since;       /* the last sign of work, or of a client of the owner's */
    struct strv awaited_jobs; /* submitted to Ray, and still running when the command ended */
    int64_t last_job_report;  /* of those, without an error */
    bool is_draining, is_shutting_down, has_failed;
};

#define for_each_node(node, cluster) TAILQ_FOREACH (node, &(cluster)->nodes, link)

/* nodes.c: the table. */
struct node *node_add(struct party *party, json_t *share);
void nodes_remove_party(struct party *party); /* once they are all gone */
struct node *node_find(const struct cluster *cluster, int64_t job, const char *name);
struct node *node_at_address(const struct cluster *cluster, const char *ip);
void node_count_in(struct node *node, int sign);
void node_set_state(struct node *node, enum node_state state);
const char *node_name(const struct node *node);
const char *node_state_name(enum node_state state);
bool node_is_alive(const struct node *node);
const json_t *party_settings(const struct party *party);
void party_say(const struct party *party, const char *pattern, ...) PRINTF_LIKE(2);
void cluster_warn(struct cluster *cluster, const struct node *node, const char *text);

/* agents.c: what agents say. */
void agent_called(struct cluster *cluster, struct channel *channel, const json_t *hello);
void agent_never_called(void *cluster, uint32_t job, const char *name, const char *why);

/* network.c */
void network_choose(struct cluster *cluster);
void network_conclude_proof(struct cluster *cluster);
void network_admit(struct node *node);
char *network_failure_of(const struct node *node); /* to be freed, or NULL */

/* formation.c: moving the cluster and its nodes on. */
void cluster_advance(struct cluster *cluster);
void node_advance(struct node *node);
void cluster_start_ray(struct cluster *cluster, json_t *taken_env, bool can_retry);
void cluster_settle(struct cluster *cluster, bool is_dashboard_up);
void cluster_decide_dashboard(struct cluster *cluster, bool is_installed);

/* opening.c: between a proven network and the command's start. */
void cluster_open(struct cluster *cluster);

/* deadlines.c: nodes that take long. */
void node_start_deadline(struct node *node);
void cluster_report_progress(struct cluster *cluster);

/* faults.c: takes over the failure's text. */
void node_fail(struct node *node, struct failure failure);

/* ending.c */
void node_await_stop(struct node *node);
void node_stop(struct node *node, bool keep_logs, bool gracefully);
void node_drop(struct node *node);
void cluster_fail(struct cluster *cluster, const char *pattern, ...) PRINTF_LIKE(2);
void cluster_fail_leaving_command(struct cluster *cluster, const char *text);
void cluster_stop(struct cluster *cluster);
void cluster_conclude_stop(struct cluster *cluster);
void cluster_shut_down(struct cluster *cluster, const char *why);

/* activity.c: idle-timeout=, and jobs submitted to Ray. */
void activity_watch(struct cluster *cluster);
void activity_watch_guest(struct party *party);
void activity_reported(struct cluster *cluster, const json_t *report);
void activity_on_command_over(void *cluster);

/* clients.c: who comes to the GCS proxy. */
extern const struct gcs_proxy_handler clients_at_proxy;
void client_identified(struct node *node, json_t *report);
void clients_all_identified(struct node *node);
void client_dismiss(struct node *node, int64_t pid); /* or 0, only to hear of the others anew */
void clients_compare_early_ones(struct cluster *cluster);
json_t *cluster_reached_env(const struct cluster *cluster) NEVER_NULL;

/* guests.c */
void guest_called(struct cluster *cluster, struct channel *channel, json_t *request);
void guests_advance(struct cluster *cluster);
void guest_fail(struct party *party, const char *text, bool is_by_slurm);

/* requests.c: sray's commands. */
void request_received(struct cluster *cluster, struct channel *channel, json_t *message);
void requests_advance(struct cluster *cluster);
bool requests_have_running_command(const struct cluster *cluster);
void requests_fail_start(struct cluster *cluster, const char *text);
void requests_note_measure(struct node *node, const json_t *report);

/* status.c: without its nodes, the record costs the same for any number of them. */
json_t *cluster_summary(const struct cluster *cluster) NEVER_NULL;
json_t *cluster_status(const struct cluster *cluster) NEVER_NULL;

#endif
