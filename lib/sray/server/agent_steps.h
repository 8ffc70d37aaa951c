/* The processes that a leader starts to get an agent onto each of its nodes. */
#ifndef SRAY_SERVER_AGENT_STEPS_H
#define SRAY_SERVER_AGENT_STEPS_H

#include "server/plan.h"
#include "util/lines.h"

/* Where the agents call. */
struct rendezvous {
    uint32_t job;
    int64_t step;
    struct strv addresses;
};

/* An agent has ended, or never began. It is news only for a node that has not called. */
typedef void agent_loss_fn(void *context, uint32_t job, const char *node, const char *why);

struct agent_steps {
    LIST_HEAD(, agent_step) members;
    struct timer patience;
    bool has_retried;
    int64_t retries_end;
    agent_loss_fn *on_loss;
    void *context;
};

/* `nodes` are those of the plan's that need an agent. */
void agent_steps_start(struct agent_steps *steps, const struct plan *plan, const json_t *nodes,
                       const struct rendezvous *rendezvous, agent_loss_fn *on_loss, void *context);

/* Waits for them to end, and soon makes them. */
void agent_steps_finish(struct agent_steps *steps);

/* In a step, the other tasks look for the leader until they are told not to. Whenever it exits,
 * they are told, unless agent_steps_all_have_called came first. */
void agent_steps_release_step_on_exit(void);
void agent_steps_all_have_called(void);

#endif
