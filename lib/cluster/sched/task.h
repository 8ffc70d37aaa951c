/* The driver's record of one request, from its admission until nothing refers to it. */
#ifndef CLUSTER_TASK_H
#define CLUSTER_TASK_H

#include "cluster/sched/driver.h"

struct peer;
struct pool;

/* Anywhere but PLACE_DONE, the scheduler holds a reference to the task. */
enum place {
    PLACE_HELD,    /* on no list, for the moment */
    PLACE_PARKED,  /* in driver->parked, until its inputs finish */
    PLACE_QUEUED,  /* in pool->queue */
    PLACE_SENT,    /* in peer->sent until the worker answers, even if it is cancelled */
    PLACE_BRIDGED, /* in driver->bridged, until the provider answers */
    PLACE_DONE
};

/* `task` needs the value of `input`. */
struct edge {
    TAILQ_ENTRY(edge) link;
    struct edge_queue *queue; /* input->dependents, then driver->finished_inputs, then NULL */
    struct task *task, *input;
};

struct python_call {
    char target[TARGET_SIZE];
    struct shape shape; /* only its first shape_size() bytes exist */
};

struct task {
    cluster_future_t future;
    TAILQ_ENTRY(task) link;
    struct entry id;
    struct call call;
    struct blob *arg;
    struct pool *pool;
    struct peer *runner;
    struct python_call *python;

    struct edge *inputs;
    uint32_t input_count, unfinished_inputs;
    struct edge_queue dependents;

    struct peer *parent; /* the worker that submitted it, and wants the answer */
    uint32_t handle;     /* by which the parent knows it */
    uint32_t references;

    uint64_t stored_size; /* nonzero for an object that is in the store */
    int stored_fd;
    enum place place;
};

static inline struct task *task_of(cluster_future_t *future)
{
    return container_of(future, struct task, future);
}

/* admit.c. `parent` may be NULL. The caller gets a reference. */
int task_admit(struct driver *driver, const struct request *request, struct peer *parent,
               uint32_t handle, struct task **task);
/* Sends a task with no unfinished input on its way. */
void task_start(struct task *task);
/* Fails the Python calls that Ray would keep for ever, since no node is left or can come. */
void python_calls_nodes_changed(struct driver *driver);

/* The task is PLACE_HELD, and has only the scheduler's reference. `pool` may be NULL. */
struct task *task_new(struct driver *driver, const struct request *request, struct pool *pool);
struct task *task_hold(struct task *task);
void task_drop(struct task *task);

/* Takes the task off its list, and makes it PLACE_HELD. */
void task_take(struct task *task);
/* Shows that a task starts (1) or stops (-1) waiting in its place. */
void task_count(const struct task *task, int change);
void task_await_provider(struct task *task);
void task_input_finished(struct edge *edge);

/* Gives a task its outcome, unless it has one. Takes over `value`. The task may then be gone. */
void task_finish(struct task *task, int code, struct blob *value);
/* Fails a task with its title, and then `what`. */
void task_fail(struct task *task, int code, const char *what);
void task_stored(struct task *object);
void task_cancel(struct task *task);

/* Such as "task 'simulate'". Valid until the thread's next call. */
const char *task_title(const struct task *task);

#endif
