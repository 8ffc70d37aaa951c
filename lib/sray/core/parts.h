/* The calls between the core's files. Each file calls only those above it here. One that needs the
 * cluster to change says so in the state, and the table in cluster.c acts on that. */
#ifndef SRAY_CORE_PARTS_H
#define SRAY_CORE_PARTS_H

#include "core/core.h"

#define for_each_node(node, core)                                                                  \
    for (size_t each = 0; each < (core)->node_count && ((node) = (core)->nodes[each]); each++)

static inline struct node *head_of(const struct core *core)
{
    return core->nodes[0];
}

static inline struct allocation *own_allocation(const struct core *core)
{
    return core->allocations[0];
}

static inline size_t alive_in(const struct allocation *allocation)
{
    return allocation->size - allocation->count[NODE_STOPPING] - allocation->count[NODE_GONE];
}

static inline struct shape shape_of(struct resources has)
{
    return (struct shape){has.cpus * WHOLE, has.gpus * WHOLE,
                          (has.memory - has.object_store) >> 20};
}

/* outcomes.c: what the user is told, and what the other parts can ask of the cluster. */
void allocation_say(struct core *core, const struct allocation *allocation, const char *pattern,
                    ...) PRINTF_LIKE(3);
void node_warn(struct core *core, const struct node *node, const char *text);
void cluster_want_ray(struct core *core, enum env_source source, size_t id, bool can_retry);
void cluster_fail(struct core *core, const char *pattern, ...) PRINTF_LIKE(2);
void cluster_fail_leaving_command(struct core *core, const char *text);
void cluster_end_with_command(struct core *core);
void cluster_shut_down(struct core *core, const char *why);
void cluster_say_change(struct core *core, const char *nodes, uint32_t job, const char *what,
                        const char *why);

/* node_states.c: the table of a node's states, and the moves between them. */
struct node_rule {
    const char *name;    /* in `sray status` */
    const char *awaited; /* what a node that stays here too long waits for */
    enum message_type order, answer;
    enum node_state after_answer;
    unsigned next; /* a bit for each state that can follow */
};
extern const struct node_rule node_rules[NODE_STATE_COUNT];
void node_add(struct core *core, struct allocation *allocation, size_t place);
void nodes_index(const struct core *core, struct allocation *allocation);
void node_enter(struct core *core, struct node *node, enum node_state state);
void node_set_deadline(struct core *core, int64_t *deadline, int64_t from_now);
void node_stop(struct core *core, struct node *node, bool keeps_logs, bool is_graceful);
void node_await_stop(struct core *core, struct node *node);
struct message *node_order(struct core *core, const struct node *node, enum message_type type);
char *nodes_in_state(const struct core *core, enum node_state state); /* n[3-4], to be freed */
struct node *node_of_key(const struct core *core, const char *key);   /* JOB/NAME */
void totals_add(struct totals *totals, const struct node *node);
struct totals totals_count(const struct core *core);

/* listing.c: asking Slurm about the jobs. */
void listing_want_in(struct core *core, int64_t delay_ms);
void listing_want_now(struct core *core);
const struct listed_job *listing_find(const struct event *listed, uint32_t id);
void listing_on_answer(struct core *core, const struct event *listed);
int64_t listing_deadline(const struct core *core);
void listing_advance(struct core *core);

/* polls.c: questions for many nodes. `names` may be NULL or empty, for all. on_answer returns
 * whether it is one, and a poll's deadline is 0 once it is over. */
struct poll poll_start(struct core *core, enum question question, const struct strv *names);
bool polls_on_answer(struct node *node, enum message_type answer);
int64_t poll_deadline(const struct core *core, struct poll *poll);

/* reporting.c: samples of what the nodes use, the closing line, and the report's file. */
void reporting_on_written(struct core *core, const char *error);
void reporting_advance(struct core *core);
int64_t reporting_deadline(const struct core *core);

/* last_stacks.c: the stacks that are saved before the time limit. */
void last_stacks_advance(struct core *core);

/* load.c: asking the head what waits. */
void load_want_soon(struct core *core);
void load_on_answer(struct core *core, const struct message *message);
void load_advance(struct core *core);

/* draining.c: planned departures. A deadline may be 0. The texts are to be freed. */
char *draining_describe_loss(const struct node *node);
void draining_finish(struct core *core, struct node *node, bool is_complete);
void draining_start(struct core *core, struct node *node, enum drain_reason reason,
                    int64_t deadline);
void draining_start_all(struct core *core, struct allocation *allocation, enum drain_reason reason,
                        int64_t deadline);
void draining_on_refusal(const struct core *core, struct node *node);
void draining_review(struct core *core); /* for when a job's end has become known */
void draining_advance(struct core *core);
char *draining_on_request(struct core *core, const struct message *request); /* why not, or NULL */

/* pool_jobs.c: each job that the cluster submits. on_call returns whether it is wanted. */
struct pool_job *pool_jobs_find(const struct core *core, uint32_t id);
bool pool_jobs_can_submit(const struct core *core);
void pool_jobs_submit(struct core *core, struct pool *pool);
void pool_jobs_cancel(struct core *core, struct pool_job *job);
void pool_jobs_on_submitted(struct core *core, int64_t result, const char *complaint);
bool pool_jobs_on_call(struct core *core, struct allocation *allocation, const char *pool);
void pool_jobs_on_listing(struct core *core, const struct event *listing);
void pool_jobs_on_cancelled(struct core *core, bool has_succeeded);
bool pool_jobs_are_withdrawn(const struct core *core);
void pool_jobs_advance(struct core *core);

/* pools.c: how many jobs there should be. The first returns why not, to be freed, or NULL. */
char *pools_change(struct core *core, const struct message *request);
void pools_advance(struct core *core);

/* requeue.c: outliving the job. */
void requeue_on_drivers(struct core *core, struct node *node, int64_t running);
void requeue_forgo(struct core *core);
bool requeue_needs_cluster(const struct core *core);
void requeue_on_answer(struct core *core, int64_t result, const char *complaint);
void requeue_advance(struct core *core);

/* faults.c: a node's failure, and what it leads to. node_fail takes over the failure's text. */
void node_fail(struct core *core, struct node *node, struct failure failure);
void faults_decide(struct core *core, struct node *node);
void faults_on_slurm_answer(struct core *core, uint32_t job, const struct strv *nodes);
void faults_on_slurms_signal(struct core *core, const struct node *node, bool had_client);
void faults_on_outlived_signal(struct core *core, struct node *node, bool had_client);
void faults_end_by_signal(struct core *core, struct node *node);
void faults_on_listing(struct core *core, bool is_answered);
void faults_on_slurm_silence(struct core *core);
void faults_report_undecided(struct core *core);
void nodes_abandon_start(struct core *core, enum node_state earliest);

/* recovery.c: restarting the head's daemons. */
void recovery_on_death(struct core *core, const char *daemon, const char *cause);
void recovery_on_restart(struct core *core, const char *daemon);
void recovery_advance(struct core *core);

/* clients.c: who comes to the GCS proxy. */
void clients_on_arrival(struct core *core, struct node *node);
void clients_on_identified(struct core *core, struct node *node);
void clients_on_client(struct core *core, struct node *node, const struct message *message);
void clients_on_outsider(struct core *core);

/* requests.c: sray's subcommands. */
void requests_add(struct core *core, size_t id, const struct message *message);
void requests_remove(struct core *core, size_t id);
void requests_fail_start(struct core *core, const char *text);
bool requests_have_running_command(const struct core *core);
void requests_advance(struct core *core);

/* monitor.c: Ray's own view of its nodes, its work and its jobs. */
void monitor_restart(struct core *core);
void monitor_on_activity(struct core *core, const struct message *message);
void monitor_advance(struct core *core);

/* services.c: the head's daemons that no task needs. */
void services_choose(struct core *core, bool is_dashboard_installed);
void services_start(struct core *core);
void services_on_started(struct core *core, bool is_dashboard_up);
void services_advance(struct core *core);

/* nodes.c: what agents say, and moving each node on. */
void node_on_event(struct core *core, struct node *node, const struct event *event);
void node_advance(struct core *core, struct node *node);
void nodes_advance(struct core *core);

/* allocations.c: an allocation's life. The last returns whether anything changed. */
void allocation_add(struct core *core, const struct offer *offer);
void allocation_on_event(struct core *core, struct allocation *allocation,
                         const struct event *event);
bool allocations_advance(struct core *core);

/* cluster.c: the cluster's life. The last returns whether anything changed. */
void cluster_on_network(struct core *core, int64_t left, const char *text);
void cluster_on_check(struct core *core, int64_t status);
bool cluster_advance(struct core *core);

#endif
