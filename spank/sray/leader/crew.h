/* The processes that a leader starts to get an agent onto each of its nodes. */
#ifndef SRAY_LEADER_CREW_H
#define SRAY_LEADER_CREW_H

#include "base/lines.h"
#include "leader/plan.h"

/* Where the agents call. */
struct rendezvous {
    uint32_t job;
    int64_t step;
    struct strv addresses;
};

/* An agent has ended, or never began. It is news only for a node that has not called. */
typedef void crew_loss_fn(void *context, uint32_t job, const char *node, const char *why);

struct crew {
    LIST_HEAD(, crew_member) members;
    struct timer patience;
    crew_loss_fn *on_loss;
    void *context;
};

/* `nodes` are those of the plan's that need an agent. */
void crew_start(struct crew *crew, const struct plan *plan, const json_t *nodes,
                const struct rendezvous *rendezvous, crew_loss_fn *on_loss, void *context);

/* Waits for them to end, and soon makes them. */
void crew_finish(struct crew *crew);

/* In a step, the other tasks look for the leader until they are told not to. Whenever it exits,
 * they are told, unless crew_all_have_called came first. */
void crew_release_step_on_exit(void);
void crew_all_have_called(void);

#endif
