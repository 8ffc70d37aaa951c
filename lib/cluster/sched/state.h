/*
 * All that the scheduler knows.
 *
 *   task --queued in--> pool --asks the provider for--> lease --runs--> peers (workers)
 *     |                   `--has one for each host--> lane
 *     `--makes--> object --lies as a--> copy --in the store of a--> host (node)
 *                   `--can be made again from its--> recipe
 */
#ifndef CLUSTER_SCHED_STATE_H
#define CLUSTER_SCHED_STATE_H

#include "cluster/sched/sched.h"
#include "cluster/sched/space.h"
#include "cluster/table.h"

TAILQ_HEAD(task_list, task);
TAILQ_HEAD(edge_list, edge);
TAILQ_HEAD(peer_list, peer);
TAILQ_HEAD(lane_list, lane);
TAILQ_HEAD(lease_list, lease);

/* ---- Tasks ---- */

/* A result: small bytes, or a large object. Both are NULL if it is empty. */
struct value {
    struct blob *bytes;
    struct object *object;
};

/* One input of a task. While it is on a list, it counts in the task's `missing`. */
struct edge {
    TAILQ_ENTRY(edge) link;
    struct edge_list *list; /* of what it waits for, then sched->arrived, then NULL */
    struct task *task;
    struct task *input; /* until that has finished and given its `value` */
    struct value value;
    uint64_t awaited; /* the id that `input` had when the task was sent ahead of it */
};

/* In any state but TASK_DONE, the scheduler holds a reference to the task. */
enum task_state {
    TASK_HELD,      /* on no list, for the moment */
    TASK_PARKED,    /* in sched->parked, until its inputs exist */
    TASK_FOLLOWING, /* in runner->followers: its inputs are being made, and it may be sent ahead */
    TASK_QUEUED,    /* in lane->ready or, if it has no lane, in pool->queue */
    TASK_UNFETCHED, /* in lane->unfetched: some inputs are on other hosts */
    TASK_FETCHING,  /* in sched->parked, while they are copied to its lane's host */
    TASK_SENT,      /* in runner->sent until the worker answers, even if it is cancelled */
    TASK_BRIDGED,   /* in sched->bridged, until Python answers */
    TASK_RAN,       /* in sched->parked, or an actor's `ran`, until its outcome is sure to last */
    TASK_DONE
};

/* The record of one request, from its admission until nothing refers to it. */
struct task {
    cluster_future_t future;
    union {
        TAILQ_ENTRY(task) link;
        struct {
            struct task *next, *before; /* `before` is the parent, for a first child */
        } heap;
    };
    union {
        struct task *heap_child;
        struct extent *grants; /* when sent: room for its results */
    };
    union {
        int64_t rank; /* when queued: within a priority, the highest is first */
        int64_t due;  /* when sent: about when it will end */
    };
    uint64_t id; /* each attempt has its own */
    struct call call;
    struct blob *arg;
    struct pool *pool;
    union {
        struct peer *runner;
        struct lane *lane;
    };
    union {
        struct python_call *python;
        struct recipe *recipe;  /* if it `is_rebuild` */
        struct task *result_of; /* otherwise, from cluster_set_result_future() */
    };

    struct edge *inputs;
    uint32_t input_count;
    uint32_t missing; /* inputs or, once it `is_securing`, second copies */
    struct edge_list dependents;

    struct object *object; /* its first result, if that is large */
    struct value *more;    /* its other results */

    struct peer *parent; /* the worker that submitted it, and wants the answer */
    uint32_t handle;     /* by which the parent knows it */
    uint32_t references;

    uint16_t depth; /* of nesting */
    uint8_t state;
    bool is_held : 1;     /* by the program or by `parent`, which may ask for any of its results */
    bool is_alias : 1;    /* its outcome is that of its one input */
    bool is_rebuild : 1;  /* it makes lost objects again, and nobody has its future */
    bool is_followed : 1; /* other tasks have been sent ahead of its result */
    bool is_spoiled : 1;  /* this attempt cannot count, since something that it used was lost */
    bool is_securing : 1;
    bool has_objects : 1; /* among its inputs */
    bool is_observed : 1;
    bool may_be_next : 1; /* it is in its profile's `unread`, and not in the scheduler's */
};

/* Ready tasks. Most have no priority, and cost no more than a list. */
struct queue {
    struct task_list plain;
    struct task *heap; /* a pairing heap of the others */
    size_t count;
};

/* What the last calls of one function were like. */
struct profile {
    int64_t mean_ns;       /* 0 until one has run */
    uint64_t stored_bytes; /* the room that the last one's large results took */
    bool waits;            /* for other tasks */
    bool hands_over;       /* with cluster_set_result_future(), so it has no value when it ends */

    struct task_list unread; /* those whose stored results may be read ahead, as they finished */
    uint64_t read_bytes;     /* of its stored results, since the program last released one unread */
};

/* ---- Workers ---- */

enum peer_state {
    PEER_STARTING, /* its program has not reached cluster_serve() */
    PEER_WORKING,
    PEER_WAITING, /* its task waits for others */
    PEER_STOPPING
};

/* The futures that a worker's tasks hold, by handle. */
struct children {
    struct child {
        struct task *task;
        uint64_t submitter; /* the id of the task that was running, or 0 */
    } * items;
    size_t count, capacity;
    cluster_future_t **inputs; /* of the next request */
    size_t input_count, input_capacity;
    bool input_is_missing;
};

/* A wish for room in a host's store, by a worker or for a copy. */
struct room {
    TAILQ_ENTRY(room) link;
    struct reservation wanted;
    struct peer *peer;
    struct copy *copy;
};

/* A worker. */
struct peer {
    uint64_t id;
    void *connection;
    struct contact contact;
    struct lease *lease;
    struct lane *lane;
    TAILQ_ENTRY(peer) in_lease, in_host, idle, idle_in_lane, hungry;
    enum peer_state state;
    int64_t idle_since, startup_ns;

    struct task_list sent; /* in the order it will answer them */
    size_t sent_count, sent_bytes;
    int64_t free_at; /* about when it will have run them all */
    uint16_t epoch;
    bool stalled;    /* on the first of `sent` */
    bool is_filling; /* it has fallen below half of what it may hold, and is not full again yet */
    bool is_spent;   /* it gets no more */
    bool has_answered;

    struct task_list followers;
    uint64_t neighbours[NEIGHBOURS]; /* the ids of the workers in its slots */
    unsigned next_neighbour;

    struct room room;
    struct extent *grants; /* for objects that its tasks are about to put */
    struct children children;
    bool died;
    struct death death;
    struct blob *death_payload;
    int64_t observed_until; /* the end of its last task, as the trace has it */
};

/* What leases add to their pool. */
struct headcount {
    size_t starting;  /* workers asked for, and not yet ready */
    size_t unarrived; /* those of them that have not even connected */
    size_t working;   /* how many tasks can run at once, on hosts that are not leaving */
    size_t spares;    /* workers that are starting in order to use a waiting one's CPUs */
};

/* Resources for `width` tasks at once, on one host. It lasts until its last worker has gone. */
struct lease {
    struct entry id;
    TAILQ_ENTRY(lease) link, changed, vacant;
    struct pool *pool;
    struct lane *lane; /* where it is or, until it `has_started`, where it would best be */
    struct peer_list peers;
    struct headcount counted;
    int64_t asked_at, ready_at, vacant_since;
    unsigned width;
    unsigned expected; /* workers that have yet to connect */
    unsigned running, waiting;
    bool has_started;
    bool draining; /* its workers take no more tasks */
    bool lent;     /* its tasks are waiting, so others may use the CPUs */
};

/* A pool's tasks that are best run on one host, and its workers there. */
struct lane {
    struct entry key; /* the host's id, in pool->lanes */
    TAILQ_ENTRY(lane) link, woken, loaded, spare;
    struct pool *pool;
    struct host *host;
    struct queue ready, unfetched;
    size_t fetching;
    struct peer_list idle; /* the longest idle last */
    size_t idle_count, working, asked;
    int64_t loaded_since;
    int64_t delay_ns; /* how long its tasks have waited while CPUs elsewhere were idle */
};

/* An actor is a pool of one worker, whose first task is the constructor. */
struct actor {
    struct request creation; /* kept for restarts; it holds its argument and inputs */
    struct task_list ran;    /* its calls finish in order, even if one must wait for a copy */
    uint64_t maker; /* the id of the task that made it, until another has called it; or 0 */
    bool is_orphan;
    bool dead;
    bool closing;   /* its destructor is queued */
    bool forgotten; /* its id no longer finds it */
    struct blob *death_message;
    cluster_future_t *inputs[];
};

/* The tasks of one shape, or one actor's calls, and the workers that serve them. */
struct pool {
    struct sched *sched;
    TAILQ_ENTRY(pool) link, woken;
    struct entry key; /* in sched->shapes or sched->actors */
    struct actor *actor;

    struct queue queue; /* tasks that can run anywhere */
    size_t queued;      /* there, and in its lanes */
    size_t references;  /* from tasks and recipes */
    int64_t mean_ns;    /* of recent tasks; 0 until one has run */
    int64_t crowded_at; /* when a task was last sent to wait behind others */
    bool nests;         /* one of its tasks has waited for others */

    struct table lanes;
    struct lane_list all_lanes, woken_lanes;
    struct lane_list loaded_lanes; /* that have tasks */
    struct lane_list spare_lanes;  /* that have more idle workers than tasks */
    struct peer_list idle;         /* the longest idle last */
    struct peer_list hungry;       /* busy, but they may have room */

    struct lease_list leases, changed_leases;
    struct lease_list vacant_leases; /* whose CPUs are unused, since their tasks wait */
    struct headcount workers;
    size_t capacity;      /* how many workers the present nodes could hold */
    size_t node_capacity; /* and the largest of them */
    size_t max_capacity;  /* and the cluster, if it grew as far as it may */
    bool starved;         /* it has tasks, and is waiting for resources */
    bool competing;       /* and the present nodes could give them */
    int64_t backlog_at;   /* when `starved` last changed */
    int64_t narrow_until;
    struct backlog backlog; /* kept only where the cluster can grow */
    int64_t sample_at;

    unsigned failures; /* rounds of workers that died before any task had run */
    int64_t ask_at;    /* no lease is asked for before then */

    struct shape shape;
};

/* ---- Large results ---- */

enum copy_state {
    COPY_UNPLACED, /* its `room` waits */
    COPY_EMPTY,    /* it waits for a source that is not too busy */
    COPY_FILLING,  /* until its store says COPIED, whether or not it is still needed */
    COPY_READY
};

struct copy {
    struct entry key; /* the object's id, in host->copies */
    TAILQ_ENTRY(copy) link;
    struct object *object;
    struct host *host;
    enum copy_state state;
    struct room room;
    struct extent *extent;
    struct copy *source; /* while it is filled from another store */
    int64_t filling_since;
    bool lost_source;
    unsigned readers; /* copies, and the driver, that are being filled from it */
    struct edge_list waiters;
};

/* How a pure task is run again. An input that has a recipe of its own is named, but not kept. */
struct recipe {
    size_t references; /* from its objects, and from `task` */
    struct call call;
    struct blob *arg;
    struct pool *pool;
    struct task *task;       /* that is running it again now */
    struct object **objects; /* for each output, or NULL */
    unsigned weight;         /* of the longest line of recipes that ends in it */
    bool runs_anywhere;      /* it has failed to start on the node that it was pinned to */
    size_t input_count;
    struct value inputs[];
};

struct object {
    struct entry id;
    TAILQ_ENTRY(object) changed;
    struct sched *sched;
    uint64_t size;
    size_t users;    /* values that need its bytes */
    size_t mentions; /* in recipes that do not */
    TAILQ_HEAD(, copy) copies;
    size_t copy_count;
    struct edge_list waiters; /* for it to be made again, or for its `bytes` */

    struct blob *bytes;   /* in the driver */
    struct copy *reading; /* from which they are coming */
    bool wants_bytes;     /* and then keeps them */
    int64_t reading_since;
    bool is_reading_ray, is_reading_ahead;
    bool in_ray;      /* it is a Python call's result, which Ray still has */
    bool is_exported; /* Ray has a copy for Python calls */
    bool is_put;      /* by the driver, whose own node is then to hold it */
    bool is_ahead;    /* its `bytes` are wanted before the program has asked for them */
    bool is_awaited;  /* it counts in its owner's `missing` */
    bool lingers;     /* a task that nobody waits for any more may still be reading it */

    struct task *owner; /* the task that has made it, until that finishes */
    struct recipe *recipe;
    uint32_t output;
    int code; /* if it is lost for good */
    struct blob *message;
};

enum store_state {
    STORE_NONE,
    STORE_STARTING,
    STORE_READY
};

/* A node. It is kept after it has left, since lanes point to it. */
struct host {
    struct entry id;  /* a hash of its name, in sched->hosts */
    struct entry key; /* its store's id, in sched->stores; 0 if it has none */
    TAILQ_ENTRY(host) link, changed;
    struct sched *sched;
    char name[NAME_SIZE];
    const struct node *node;      /* in sched->nodes; NULL if it is draining or has left */
    const struct node *last_node; /* the same, in the list before, while that is being replaced */
    struct node *away;            /* a copy of that, if it left with no warning and may return */
    int64_t away_until;
    bool is_replaceable;  /* so only tasks that are pinned to it wait */
    uint64_t number;      /* for observations, as is the next */
    int64_t clock_offset; /* from its clock to the driver's, or NEVER if that is not known */
    struct peer_list peers;
    int64_t idle_since; /* when it last had one */

    enum store_state state;
    void *connection;
    struct contact contact;
    struct space space;
    struct table copies;
    struct extent_list quarantine; /* what a process that was given up for dead may still touch */
    TAILQ_HEAD(, room) rooms;
    struct segment_file growth; /* the segment that has been ordered; its size is 0 if none has */
    uint64_t memory_limit;
    int64_t start_by, inspect_at;
    /* Each is the time until which it is taken to be so, after a failure. */
    int64_t storeless_until, memory_full_until, disk_tight_until, unreachable_until;
    int64_t avoided_until; /* as a place for second copies */
    int64_t unreachable_ns;
};

/* ---- The whole ---- */

enum phase {
    PHASE_RUNNING,
    PHASE_FETCHING, /* cluster_finalize() brings the unreleased results to the driver */
    PHASE_CLOSING
};

struct sched {
    struct sched_config config;
    int64_t now, deadline;
    enum phase phase;
    int64_t phase_ends_by;
    bool failed;
    struct blob *failure;
    uint64_t last_id;
    int64_t last_rank;

    struct blob *nodes; /* an array of struct node, without those in outlook.draining */
    struct outlook outlook;
    size_t spread_turn;
    struct table hosts, stores;
    TAILQ_HEAD(, host) all_hosts;
    struct host *home;     /* the driver's */
    int64_t ns_per_mib;    /* of recent copies between hosts */
    int64_t secure_all_at; /* when to try again to give every object its copies */

    TAILQ_HEAD(, pool) pools;
    struct table shapes, actors; /* of pools */
    struct table leases, objects, python_calls;
    struct task_list parked, bridged;
    struct task_list unread; /* held by the program, not yet fetched, and in no profile's list */
    uint64_t ahead_bytes;    /* of the objects that are `is_ahead` */
    struct profile *profiles;
    size_t competing_pools, lent_leases, orphans, fetches, recipe_bytes;

    /* What sched_flush() has to do. */
    struct edge_list arrived;
    TAILQ_HEAD(, object) changed_objects;
    TAILQ_HEAD(, host) changed_hosts;
    TAILQ_HEAD(, pool) woken_pools;
};

#endif
