/*
 * A worker's main thread reads tasks and runs them. Any thread that waits for the driver reads the
 * connection by itself, unless another already does. A second thread, the watcher, looks after a
 * task that is slow: it hands back the tasks behind it, and hears cancellations. The cluster's lock
 * guards what they share.
 */
#ifndef CLUSTER_WORKER_H
#define CLUSTER_WORKER_H

#include "cluster/api/client.h"
#include "cluster/store/mapping.h"
#include "cluster/table.h"
#include "cluster/transport/contact.h"
#include "cluster/worker/worker_monitor.h"

/* An input or a result: a blob, or a place in the node's store. */
struct datum {
    struct blob *blob;
    struct place place; /* its size is 0 if it is not stored */
    struct view view;
};

struct job_input {
    struct entry awaited; /* the id of the task that makes it, in worker->awaited; or 0 */
    struct job *job;
    struct datum datum;
};

struct job_inputs {
    struct job_input *items;
    size_t count, capacity;
};

/* A task that has arrived. */
struct job {
    TAILQ_ENTRY(job) link;
    struct run run;
    struct blob *arg;
    struct job_inputs inputs;
    size_t missing;      /* inputs that are awaited */
    uint32_t neighbours; /* a bit for each slot whose worker awaits its result */
    bool cancelled;
    bool is_hopeless; /* an input will not come */
};

/* A call of one of the program's functions. */
struct cluster_task {
    struct worker *worker;
    const struct job *job;
    const struct function *function;
    struct datum first, *more; /* its results */
    struct place room;         /* what is left of the store's last grant to it */
    _Atomic bool is_storeless; /* its large results go with the reply */
    struct remote *result_of;
    char *slot; /* in a batch, where this item's result goes */
    bool filled_slot;
    int error, code;
    struct blob *message;
};

enum remote_state {
    REMOTE_DEFERRED, /* an inline task, which the driver has not been told of */
    REMOTE_RUNNING,  /* one that this worker is running */
    REMOTE_RAN,      /* or has run */
    REMOTE_SENT,
    REMOTE_ANSWERED
};

/* A future that a task holds. */
struct remote {
    cluster_future_t future;
    enum remote_state state;
    uint64_t handle; /* once it is sent */
    size_t holds;    /* the task's own, and one for each use that must outlast its release */
    struct call call;
    size_t stored_size;
    bool is_unsafe_put;
    struct view view;

    /* For an inline task. */
    TAILQ_ENTRY(remote) deferred;
    struct blob *arg;
    int64_t submitted_at;
    bool is_pinned, may_reclaim, is_being_reclaimed;
};

/* A handle indexes `items`, and is reused once it is free. */
struct handles {
    struct handle {
        struct remote *remote;
        size_t next_free;
    } * items;
    size_t count, capacity;
    size_t first_free; /* plus one, as is `next_free`; 0 ends the chain */
};

/* Connections to other workers, for results that skip the driver. */
struct neighbours {
    struct transport transport;
    struct contact_listener listener;
    struct neighbour *slots[NEIGHBOURS];
    size_t dialled;
};

/* The answer to the one RESERVE or RECLAIM that may be on its way. */
struct reply {
    bool is_awaited, has_come;
    struct answer answer;
    struct blob *message;
};

struct worker {
    cluster_t cluster;
    struct shape shape;

    TAILQ_HEAD(job_list, job) jobs;
    struct job_inputs next_inputs;
    struct table awaited;
    uint16_t epoch;
    bool stopping;

    struct job *running;
    int64_t started_at, flushed_at, trimmed_at;
    int64_t expires_at;       /* of the call that is running, if that has a time-out; or 0 */
    bool stalled;             /* on the running task, so the watcher listens to the driver */
    atomic_bool batch_is_due; /* it has run so long that it should report what it has done */

    bool has_reader; /* a thread is waiting for the connection */
    size_t waiters;  /* threads that are waiting for futures */
    bool said_waiting;
    struct handles handles;
    size_t unsafe_puts; /* objects that would still be lost with this node */
    struct reply reply;

    pthread_t main_thread;
    uintptr_t stack_start;
    TAILQ_HEAD(, remote) deferred; /* the oldest first */
    size_t reclaimable;

    int watcher_wake, reader_wake; /* eventfds */
    bool watcher_is_parked;

    struct mappings mappings;
    struct neighbours neighbours;
    void *actor_state;
    void (*actor_destroy)(void *state);

    struct inbox inbox;
};

static inline struct worker *worker_of(cluster_t *cluster)
{
    return container_of(cluster, struct worker, cluster);
}

static inline struct remote *remote_of(cluster_future_t *future)
{
    return container_of(future, struct remote, future);
}

bool worker_is_serving(void);

/* Unless it says otherwise, each call below is made with the lock held. */

/* driver_line.c. If the driver has gone, the worker ends. */
void worker_post(enum frame_kind kind, const void *body, size_t size, const struct blob *payload);
void worker_flush(void);
/* Handles what has come, without waiting, unless another thread is reading. */
void worker_read(struct worker *worker);
int worker_handle_frames(struct worker *worker);
/* As client_sleep(). It reads the connection meanwhile, if no other thread does. */
bool worker_sleep(cluster_t *cluster, int64_t deadline);
/* The same with no deadline, and quicker, for the main thread between tasks. */
void worker_idle(struct worker *worker);
/* Sends a RESERVE or a RECLAIM, and waits. After a failure, cluster_last_error() says why. */
int worker_ask(struct worker *worker, enum frame_kind kind, const void *body, size_t size,
               struct place *place);

/* jobs.c */
bool jobs_handle(struct worker *worker, const struct frame *frame);
/* Gives a value to the jobs that await it. */
void jobs_supply(struct worker *worker, const struct input *input, struct blob *bytes);
void job_free(struct worker *worker, struct job *job);
/* Forgets the queued jobs, and says FRAME_STALLED or FRAME_YIELDED. */
void jobs_give_back(struct worker *worker, enum frame_kind how);

/* neighbours.c */
void neighbours_open(struct worker *worker);
void neighbours_dial(struct worker *worker, size_t slot, const struct contact *contact);
void neighbours_send(struct worker *worker, uint32_t slots, uint64_t id, struct blob *value);
void neighbours_serve(struct worker *worker);

/* watcher.c */
void watcher_start(struct worker *worker);
void watcher_wake(struct worker *worker);
void worker_stall(struct worker *worker);
void worker_say_waiting(struct worker *worker, bool waiting);

/* run.c, batch.c and exec.c. These are called without the lock. */
void task_run(cluster_task_t *task);
/* Calls the task's function once, within its time-out. */
void task_call(cluster_task_t *task, const char *arg, size_t size);
void batch_run(cluster_task_t *task, const char *items, size_t size);
int exec_task(cluster_task_t *task, const void *arg, size_t size);
void actor_end(struct worker *worker);
int task_set_error(cluster_task_t *task, int error, int code, const char *message);

/* results.c */
/* Asks for room, unless `room` has enough, and takes a place from it. It has none with no store. */
int datum_reserve(struct worker *worker, uint64_t task, size_t size, size_t count,
                  struct place *room, struct datum *datum);
/* Ends the worker if the store has gone. */
int datum_open(struct worker *worker, struct datum *datum, enum access access);
void datum_clear(struct worker *worker, struct datum *datum);
const char *datum_bytes(const struct datum *datum);
size_t datum_size(const struct datum *datum);
/* Without the lock: moves large results to the store, and checks those that are there. */
void results_store(cluster_task_t *task);
/* Posts all that goes before the task's RESULT. Returns that frame's payload, which stays its own.
 */
struct blob *results_post(cluster_task_t *task);
void results_clear(cluster_task_t *task);

/* remote.c */
extern const struct backend remote_backend;
bool remote_answer(struct worker *worker, const struct frame *frame);
/* Sends a request for a future that has no handle. */
void remote_send(struct remote *remote, const struct request *request,
                 const struct nested_call *put);
/* Tells the driver of the future, if need be, and posts a frame that names it. */
void remote_post(enum frame_kind kind, struct remote *remote);
void remote_forget_handle(struct remote *remote);
void remote_drop(struct remote *remote);

/* inline.c */
/* Keeps the request to itself, if this worker may run it. */
bool inline_defer(struct remote *remote, const struct request *request);
/* Tells the driver of one such future, or of all that were submitted before then. */
void inline_publish(struct remote *remote);
void inline_publish_older(struct worker *worker, int64_t time);
void inline_cancel(struct remote *remote);
void inline_help(cluster_future_t *const *futures, size_t count);

#endif
