/*
 * What the driver, its workers and the bridge say to each other.
 *
 * A frame is a header, a fixed-size body that depends on its kind, and a payload of any size.
 * Both ends are one build, so bodies are plain structs, with no padding, in host byte order.
 *
 * A worker runs tasks in the order they came, and answers each with one RESULT. The driver sends
 * short tasks ahead of time. If one turns out long, the worker says STALLED and forgets those
 * behind it; the driver queues them again, and both move to the next epoch, by which the worker
 * knows the forgotten tasks that were still on their way.
 */
#ifndef CLUSTER_PROTOCOL_H
#define CLUSTER_PROTOCOL_H

#include "cluster/resources.h"

/* How a worker is told what it is. libcluster_holder.py has the same names and numbers. */
#define ENV_WORKER "CLUSTER_WORKER" /* the pid of the process that started it */
#define ENV_NODE "CLUSTER_WORKER_NODE"
#define ENV_GPUS "CLUSTER_WORKER_GPUS"
#define ENV_HOLDER "CLUSTER_WORKER_HOLDER" /* set if it has a HOLDER_FD */
#define ENV_BIND "CLUSTER_WORKER_BIND"     /* how many CPUs to bind to */
#define ENV_NODE_CPUS "CLUSTER_WORKER_NODE_CPUS"

enum {
    DRIVER_FD = 3,
    HOLDER_FD = 4, /* on Ray only */
    TARGET_SIZE = 256,
    MAX_BODY = 8192
};

enum frame_kind {
    /* Between the driver and the bridge: a JSON object, and any payload. */
    FRAME_BRIDGE = 1,

    /* From a worker. */
    FRAME_HELLO = 2, /* struct hello, sent for it by its lease's holder */
    FRAME_READY,     /* struct ready */
    FRAME_RESULT,    /* struct outcome; the result or the message */
    FRAME_STALLED,
    FRAME_WAITING, /* the task waits for others, and has given its CPU back */
    FRAME_RESUMED,
    FRAME_DIED, /* struct death, sent for it by its monitor */

    /* From a task that uses the cluster. Each names a future by a uint64_t handle. */
    FRAME_USE,     /* an input of the next REQUEST */
    FRAME_REQUEST, /* struct nested_call and a shape; the argument */
    FRAME_ABORT,
    FRAME_RELEASE,

    /* To a worker. */
    FRAME_INPUT,  /* struct input, for the next RUN; the value, unless it is an object */
    FRAME_RUN,    /* struct run; the argument */
    FRAME_CANCEL, /* the task's id */
    FRAME_ANSWER, /* struct outcome, for a handle; the result or the message */
    FRAME_STOP
};

struct frame_header {
    uint32_t kind;
    uint32_t body_size;
    uint64_t payload_size;
};

enum call_kind {
    CALL_TASK,
    CALL_CREATE,
    CALL_METHOD,
    CALL_DESTROY,
    CALL_KILL,
    CALL_PUT,
    CALL_PYTHON,
    CALL_PYTHON_JSON,
    CALL_NODES,
    CALL_SLOTS, /* how many workers of the shape the cluster could grow to hold, as a size_t */
    CALL_KINDS
};

/* Anything that a program asks of the cluster. */
struct call {
    uint32_t kind;
    uint32_t function;
    uint32_t retries, restarts;
    uint64_t actor;
    uint64_t items; /* in the argument, if the task is one of cluster_map()'s batches */
    uint64_t result_size;
};

struct nested_call {
    uint64_t handle;
    struct call call;
    char target[TARGET_SIZE];
};

struct hello {
    uint64_t lease;
    char node[NAME_SIZE];
};

struct ready {
    uint64_t fingerprint;
    int64_t startup_ns;
};

struct input {
    uint64_t object; /* its id, or 0 */
    uint64_t size;
    int32_t pid, fd; /* where a local object is open; a pid of 0 means Ray's store */
};

struct run {
    uint64_t id;
    uint64_t items, result_size;
    uint32_t function;
    uint16_t kind;
    uint16_t epoch;
};

struct outcome {
    uint64_t id;
    int64_t run_ns;
    int32_t code, task_code;
};

/* A packet from a worker to its holder. MAP is answered with a struct object_place. */
struct holder_request {
    enum {
        HOLDER_MAP,
        HOLDER_UNMAP,
        HOLDER_WAITING,
        HOLDER_RESUMED
    } verb;
    uint32_t unused;
    uint64_t object;
};

struct object_place {
    int64_t offset;  /* or -1 */
    char path[1024]; /* or why not */
};

struct death {
    uint64_t last_started; /* the task's id */
    int32_t wait_status;
    uint16_t out_of_memory; /* the kernel killed something for that while the worker lived */
    uint16_t orphaned;      /* its holder had gone */
};

#endif
