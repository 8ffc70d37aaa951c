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

/* outcomes.c: what the user is told, and what the other parts can ask of the cluster. */
void allocation_say(struct core *core, const struct allocation *allocation, const char *pattern,
                    ...) PRINTF_LIKE(3);
void node_warn(struct core *core, const struct node *node, const char *text);
void cluster_want_ray(struct core *core, enum env_source source, size_t id, bool can_retry);
void cluster_fail(struct core *core, const char *pattern, ...) PRINTF_LIKE(2);
void cluster_fail_leaving_command(struct core *core, const char *text);
void cluster_shut_down(struct core *core, const char *why);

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
void totals_add(struct totals *totals, const struct node *node);
struct totals totals_count(const struct core *core);

/* faults.c: a node's failure, and what it leads to. node_fail takes over the failure's text. */
void node_fail(struct core *core, struct node *node, struct failure failure);
void faults_decide(struct core *core, struct node *node);
void faults_on_slurm_answer(struct core *core, uint32_t job, const struct strv *nodes);
void faults_on_slurms_signal(struct core *core, const struct node *node, bool had_client);
void faults_on_slurm_silence(struct core *core);
void faults_report_undecided(struct core *core);
void nodes_abandon_start(struct core *core, enum node_state earliest);

/* clients.c: who comes to the GCS proxy. */
void clients_on_arrival(struct core *core, struct node *node);
void clients_on_identified(struct core *core, struct node *node);
void clients_on_client(struct core *core, struct node *node, const struct message *message);
void clients_on_outsider(struct core *core);

/* requests.c: sray's subcommands. */
void requests_add(struct core *core, size_t id, const struct message *message);
void requests_remove(struct core *core, size_t id);
void requests_on_measured(struct core *core, struct node *node);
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
