/*
 * A worker's main thread reads tasks and runs them. A second thread, the watcher, takes over the
 * connection while a task is slow: it hands back the tasks behind it, and hears cancellations and
 * the answers to the task's own requests. The cluster's lock guards what they share.
 */
#ifndef CLUSTER_WORKER_H
#define CLUSTER_WORKER_H

#include "cluster/api/client.h"
#include "cluster/transport/inbox.h"
#include "cluster/worker/worker_monitor.h"
#include "util/queue.h"

TAILQ_HEAD(mappings, mapping);

struct value {
    struct input source;
    struct blob *blob;  /* unless it is an object */
    const char *mapped; /* if it is */
};

struct values {
    struct value *items;
    size_t count, capacity;
};

/* A task that has arrived. */
struct job {
    TAILQ_ENTRY(job) link;
    struct run run;
    struct blob *arg;
    struct values inputs;
    bool cancelled;
};

/* The futures that tasks hold. A handle indexes `items`, and is reused once it is free. */
struct handles {
    struct handle {
        struct remote *remote;
        size_t next_free;
    } * items;
    size_t count, capacity;
    size_t first_free; /* plus one, as is `next_free`; 0 ends the chain */
};

struct worker {
    cluster_t cluster;

    TAILQ_HEAD(, job) jobs;
    struct values next_inputs;
    uint16_t epoch;
    bool stopping;

    struct job *running;
    int64_t started_at;
    bool stalled; /* the watcher has the connection until this task ends */

    size_t waiters; /* threads that are waiting for futures */
    int64_t waiting_since;
    bool lent; /* the task's CPUs */
    struct handles handles;

    int wake_fd;
    bool watcher_is_parked;

    /* These are the main thread's alone. */
    struct mappings mappings;
    void *actor_state;
    void (*actor_destroy)(void *state);

    struct inbox inbox;
};

bool worker_is_serving(void);

/* serve.c. The lock is held, except by worker_read(). If the driver has gone, the worker ends. */
void worker_post(enum frame_kind kind, const void *body, size_t size, const struct blob *payload);
void worker_flush(void);
void worker_read(struct worker *worker, int flags);
int worker_handle_frames(struct worker *worker);
void worker_drop_jobs(struct worker *worker);
void values_free(struct values *values);

/* watcher.c */
void watcher_start(struct worker *worker);
void watcher_wake(struct worker *worker);
void worker_stall(struct worker *worker);
void worker_lend_cpus(struct worker *worker, bool lend);

/* run.c. Called without the lock. The caller drops what comes back: the result or a message. */
struct blob *job_run(struct worker *worker, struct job *job, struct outcome *outcome);
void actor_end(struct worker *worker);

/* remote.c */
extern const struct backend remote_backend;
bool remote_answer(struct worker *worker, const struct frame *frame);

/* mapping.c */
int mappings_attach(struct mappings *mappings, struct values *inputs, int64_t now);
/* Unmaps all but these inputs or, if there are none, what no task has used since then. */
void mappings_trim(struct mappings *mappings, const struct values *inputs, int64_t unused_since);
/* Does nothing if the worker has no holder. */
void holder_tell(struct holder_request request);

#endif
