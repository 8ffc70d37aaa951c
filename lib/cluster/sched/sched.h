/*
 * The scheduler: every decision of the driver, with no socket, process, thread or clock. Events go
 * in through sched_step(), and what follows from them comes out through a table of effects.
 *
 * An event only notes what has changed. sched_flush() then acts on all the changes together, which
 * is what puts many tasks in one write. state.h shows how the parts fit together.
 */
#ifndef CLUSTER_SCHED_H
#define CLUSTER_SCHED_H

#include "cluster/sched/growth.h"
#include "cluster/sched/observation.h"
#include "util/activity.h"

struct peer;
struct sched;

enum event_kind {
    /* From the program. */
    EVENT_SUBMIT,   /* `request`; gives `future`, or fails */
    EVENT_CANCEL,   /* `future` */
    EVENT_RELEASE,  /* `future`; this one is also allowed after sched_is_closed() */
    EVENT_FINALIZE, /* cancel all, fetch the unreleased results, and end every process */

    EVENT_TICK, /* the time of sched_deadline() has come */

    /* From the provider. */
    EVENT_NODES,       /* `blob` is an array of struct node; `outlook`; `text` names the driver's */
    EVENT_FAILED,      /* the cluster has gone, for the reason in `text` */
    EVENT_LEASE_ENDED, /* `id`, `text` */
    EVENT_SEGMENT,     /* the store `id` has got `segment` or, if that is NULL, not, for `text` */
    EVENT_PYTHON_DONE, /* `id`, `code`, and `blob`; or `size` bytes that stay on the node `text` */
    EVENT_PYTHON_READ, /* `id`, `code`, `blob` */

    /* From connections. */
    EVENT_WORKER_CAME, /* `connection`, for the lease `id`, on the node `text`; gives `peer` */
    EVENT_WORKER_SAID, /* `peer`, `frame`; fails if that makes no sense */
    EVENT_WORKER_GONE, /* `peer`, which is then freed; `text` is why, or NULL */
    EVENT_STORE_CAME,  /* `connection`, for the store `id` */
    EVENT_STORE_SAID,  /* `id`, `frame`; fails if that makes no sense */
    EVENT_STORE_GONE   /* `id`, `text`; the provider may say so too */
};

/* A code of EVENT_PYTHON_DONE: Ray could not get a stored input, so the call has not run. */
#define PYTHON_LACKS_INPUT CLUSTER_EINPUT

/* The scheduler holds any blob that it keeps. */
struct event {
    enum event_kind kind;
    int code;
    int64_t now;
    uint64_t id, size;
    const char *text;
    struct blob *blob;
    union {
        const struct request *request;
        const struct frame *frame;
        const struct outlook *outlook;
        const struct segment_file *segment;
        void *connection;
    };
    union {
        cluster_future_t *future;
        struct peer *peer;
    };
};

enum order_kind {
    /* Each is answered by `width` workers that come, or by EVENT_LEASE_ENDED. */
    ORDER_ACQUIRE,    /* the lease `id`, for `shape`; best on `node`, if that is given */
    ORDER_ADD_WORKER, /* more, to use the CPUs of one that waits; through `connection` */
    ORDER_LEND,       /* others may use the lease's CPUs, or no longer if `on` is false; likewise */
    ORDER_RELEASE,    /* `on` if a worker has come for it */

    ORDER_START_STORE,  /* the store `id`, on `node`; it comes, or EVENT_STORE_GONE does */
    ORDER_STOP_STORE,   /* with its segments, whether or not it has come */
    ORDER_ADD_SEGMENT,  /* `place.segment` has its id, size and kind; answered by EVENT_SEGMENT */
    ORDER_DROP_SEGMENT, /* `place.segment` */

    ORDER_PYTHON_INPUT, /* of the next call: `blob`, or `object` at `place` in the store `id` */
    ORDER_PYTHON_CALL,  /* the call `id`: `call`, `shape`, `target`, and the argument in `blob` */
    ORDER_PYTHON_CANCEL,
    ORDER_PYTHON_STORE, /* write the result `object` at `place`; the store `id` says COPIED */
    ORDER_PYTHON_READ,  /* answered by EVENT_PYTHON_READ */
    ORDER_PYTHON_FORGET /* what Ray has of `object` */
};

/* To the provider, which is where resources come from: Ray, or this machine. */
struct order {
    enum order_kind kind;
    uint64_t id, object;
    const struct shape *shape;
    const char *node, *target;
    const struct call *call;
    struct blob *blob;
    void *connection;
    struct place place;
    unsigned width;
    size_t lent_leases;
    bool on, for_actor;
};

/* None of these may raise an event before it returns. */
struct effects {
    void (*send)(void *connection, enum frame_kind kind, const void *body, size_t size,
                 struct blob *payload);
    /* A worker's connection then ends with EVENT_WORKER_GONE. `reason` may be NULL. */
    void (*hang_up)(void *connection, const char *reason);
    void (*order)(void *context, const struct order *order);
    /* Only for a future that has watchers. */
    void (*finished)(const cluster_future_t *future);
    void (*count)(uint32_t function, enum activity_count count, int64_t change);
};

struct sched_config {
    const struct effects *effects;
    void *context;
    cluster_t *cluster; /* for the futures */
    bool on_ray;        /* so it can call Python, and others have needs that it cannot see */
    void (*observe)(void *context, const struct observation *observation); /* or NULL */
};

/* The registry must be frozen. */
int sched_new(const struct sched_config *config, struct sched **sched);
/* Once it has closed and every future is released, or before any event. */
void sched_free(struct sched *sched);

int sched_step(struct sched *sched, struct event *event);
void sched_flush(struct sched *sched);

/* When it next wants EVENT_TICK, or NEVER. */
int64_t sched_deadline(const struct sched *sched);
/* After EVENT_FINALIZE: whether it has no more workers and stores, and so needs no more events. */
bool sched_is_closed(const struct sched *sched);
/* After a flush: a broken invariant, or NULL. It looks at everything, so it is for tests. */
const char *sched_check(const struct sched *sched);

/* The size of a future's result, wherever that is. */
size_t sched_result_size(const cluster_future_t *future);

#endif
