/* An actor is a pool of one worker, whose first task is the constructor. */
#ifndef CLUSTER_ACTOR_H
#define CLUSTER_ACTOR_H

#include "cluster/sched/pool.h"

struct actor {
    struct request creation; /* kept for restarts; it holds its argument and inputs */
    bool dead;
    bool closing;   /* its destructor is queued */
    bool forgotten; /* its id no longer finds it */
    struct blob *death_message;
    cluster_future_t *inputs[];
};

int actor_create(struct driver *driver, const struct request *request);
int actor_find(struct driver *driver, const struct call *call, struct pool **pool);
void actor_free(struct pool *pool);

/* Takes a method call, or the request to destroy or kill. */
void actor_accept(struct pool *pool, struct task *task);
void actor_task_retired(struct pool *pool, const struct task *task);
/* Its worker has gone. */
void actor_lost(struct pool *pool, const char *cause);

#endif
