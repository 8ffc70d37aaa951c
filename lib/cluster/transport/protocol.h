/*
 * What the driver, its workers, the nodes' stores and the bridge say to each other.
 *
 * A frame is a header, a body that depends on its kind, and a payload of any size. Both ends are
 * one build, so bodies are plain structs, with no padding, in host byte order. A body that ends in
 * a place or a contact leaves that out when it has none.
 *
 * A worker runs tasks in the order they came, and answers each with one RESULT. The driver sends
 * short tasks ahead of time, even before their inputs are made. If one turns out long, the worker
 * says STALLED and forgets those behind it. If an input is late, it says YIELDED and forgets them
 * all. The driver queues them again, and both move to the next epoch, by which the worker knows
 * the forgotten tasks that were still on their way.
 */
#ifndef CLUSTER_PROTOCOL_H
#define CLUSTER_PROTOCOL_H

#include "cluster/resources.h"
#include "cluster/store/place.h"

#include <string.h>

/* How a child is told what it is. The Python files in ray/ have the same names and numbers. */
#define ENV_WORKER "CLUSTER_WORKER" /* the pid of the process that started it */
#define ENV_NODE "CLUSTER_WORKER_NODE"
#define ENV_GPUS "CLUSTER_WORKER_GPUS"
#define ENV_HOLDER "CLUSTER_WORKER_HOLDER" /* set if a Ray task has started it */
#define ENV_BIND "CLUSTER_WORKER_BIND"     /* how many CPUs to bind to */
#define ENV_NODE_CPUS "CLUSTER_WORKER_NODE_CPUS"
#define ENV_LIMITS "CLUSTER_WORKER_LIMITS"   /* pairs of an RLIMIT_ number and the driver's limit */
#define ENV_WRAPPED "CLUSTER_WORKER_WRAPPED" /* its argv[0], if a wrapper is to start it */
#define ENV_ENTRY "CLUSTER_WORKER_ENTRY"     /* an address, a space, and the path of its library */
#define ENV_STORE "CLUSTER_WORKER_STORE" /* in place of all these: the pid that started a store */

enum {
    DRIVER_FD = 3,
    HOLDER_FD = 4, /* to whoever started it; connections for more workers come back on it */
    TARGET_SIZE = 256,
    MAX_BODY = 8192,
    LARGE_VALUE = 64 << 10, /* a smaller one is cheaper to send than to store */
    NEIGHBOURS = 16,        /* the other workers that one can send results to at a time */
    CONTACT_SECRET_SIZE = 32
};

enum frame_kind {
    /* Between the driver and the bridge: a JSON object, and any payload. */
    FRAME_BRIDGE = 1,

    /* From a worker. */
    FRAME_HELLO = 2, /* struct hello, sent for it or for a store by the Ray task that starts it */
    FRAME_READY,     /* struct ready; a store says it too */
    FRAME_RESULT, /* struct outcome; the message, or the first result unless that was an OUTPUT */
    FRAME_STALLED,
    FRAME_WAITING, /* the task waits for others, and does not need its CPU */
    FRAME_RESUMED,
    FRAME_DIED, /* struct death, from its monitor; a batch's results so far, then any text */
    FRAME_YIELDED,
    FRAME_RESERVE, /* struct reservation */
    FRAME_OUTPUT,  /* struct input, with an index, for the next RESULT; the value unless stored */

    /* From a task that uses the cluster. Each names a future by a uint64_t handle. */
    FRAME_USE,     /* an input of the next REQUEST */
    FRAME_REQUEST, /* struct nested_call and a shape; the argument */
    FRAME_ABORT,
    FRAME_RELEASE,
    FRAME_RESULT_OF, /* the next RESULT is that future's */
    FRAME_RECLAIM,   /* the worker will run it by itself, if it is still queued */

    /* To a worker. */
    FRAME_WELCOME, /* the shape that it serves */
    FRAME_INPUT,   /* struct input, for the next RUN; the value, unless it is stored or awaited */
    FRAME_RUN,     /* struct run; the argument */
    FRAME_CANCEL,  /* the task's id */
    FRAME_ANSWER,  /* struct answer; the result, unless it is stored, or the message */
    FRAME_STOP,
    FRAME_VALUE, /* struct input that was awaited; its value unless stored. Workers send it too. */
    FRAME_NO_VALUE, /* the id of a task whose result will not come in time */
    FRAME_PASS_ON,  /* struct pass_on */
    FRAME_REPLY,    /* struct answer, to RESERVE or RECLAIM; the message */
    FRAME_HOLDER,   /* a uint32_t enum holder_verb, for the holder of its lease */

    /* To a store, from the driver or from another store. */
    FRAME_COPY,           /* struct copy_order */
    FRAME_WRITE,          /* struct input; the value */
    FRAME_READ,           /* struct input */
    FRAME_LOCATE,         /* the same, from one that can read it by RDMA */
    FRAME_FORGET_SEGMENT, /* its id */
    FRAME_FORGET_STORE,   /* the id of another, which has gone */
    FRAME_CARD,           /* struct verbs_card, or nothing for no RDMA; it is answered in kind */

    /* From a store. */
    FRAME_COPIED, /* struct outcome, for COPY and WRITE; the message */
    FRAME_DATA,   /* struct outcome, for READ and LOCATE; the value or the message */
    FRAME_REGION  /* struct region, for LOCATE */
};

struct frame_header {
    uint32_t kind;
    uint32_t body_size;
    uint64_t payload_size;
};

/* One that has arrived. */
struct frame {
    uint32_t kind;
    size_t body_size;
    const char *body; /* valid until the next arrives */
    size_t payload_size;
    struct blob *payload; /* the receiver drops it; NULL if the payload went elsewhere */
};

/* Copies the body, if it has `size` bytes, or only the first `least` of them. */
static inline bool frame_short_body(const struct frame *frame, void *body, size_t least,
                                    size_t size)
{
    if (frame->body_size != size && frame->body_size != least)
        return false;
    memcpy(body, frame->body, frame->body_size);
    memset((char *)body + frame->body_size, 0, size - frame->body_size);
    return true;
}

static inline bool frame_body(const struct frame *frame, void *body, size_t size)
{
    return frame_short_body(frame, body, size, size);
}

/* For a body whose last member is `place`: its size on the wire, and how to read it. */
#define PLACE_OFFSET(body) (sizeof(body) - sizeof(struct place))
#define PLACED_SIZE(body) ((body).place.size ? sizeof(body) : PLACE_OFFSET(body))
#define frame_placed_body(frame, body)                                                             \
    frame_short_body(frame, &(body), PLACE_OFFSET(body), sizeof(body))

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
    CALL_SLOTS,  /* how many workers of the shape the cluster could grow to hold, as a size_t */
    CALL_OUTPUT, /* one of its input's results */
    CALL_FETCH,  /* its input's result, brought to where the caller can read it */
    CALL_KINDS
};

enum call_flag {
    CALL_PURE = 1,
    CALL_INLINE = 2,
    CALL_STORED_ARG = 4, /* its last input is its argument */
    CALL_FLUSHES =
        8 /* the program expects some calls to be killed, and the others' output to last */
};

/* Anything that a program asks of the cluster. */
struct call {
    uint16_t kind, flags;
    uint32_t function;
    uint32_t retries, restarts;
    int32_t priority;
    uint32_t outputs; /* how many results it has, from 1 up */
    union {
        uint64_t actor;
        uint64_t output; /* the index, for CALL_OUTPUT */
    };
    uint32_t items; /* in the argument, if the task is one of cluster_map()'s batches */
    float timeout;  /* in seconds, for the task or for each item; or 0 */
    uint64_t result_size;
};

struct nested_call {
    uint64_t handle;
    struct call call;
    int32_t code, task_code; /* for CALL_PUT: the object is this failure */
    struct place place;      /* for CALL_PUT: where the object is, if it is stored */
    char target[TARGET_SIZE];
};

struct hello {
    uint64_t id;          /* of the lease or the store */
    char node[NAME_SIZE]; /* "" for a store */
};

/* How to reach a worker or a store. A caller sends `secret`, and trusts whoever gives `reply`. */
struct contact {
    uint32_t address_size; /* or 0, if it cannot be reached */
    char address[28];      /* a struct sockaddr */
    char secret[CONTACT_SECRET_SIZE], reply[CONTACT_SECRET_SIZE];
};

struct ready {
    uint64_t fingerprint;
    int64_t startup_ns;
    struct contact contact;
};

struct input {
    uint64_t id; /* in INPUT, of the task that has yet to make the value, or 0 */
    struct place place;
};

struct run {
    uint64_t id;
    uint32_t items;
    float timeout;
    uint64_t result_size;
    uint32_t function, outputs;
    uint16_t kind, flags;
    uint16_t epoch;
    uint16_t large_kib; /* a result of this size belongs in the store; 0 if none does */
    struct place place; /* room for such results, if the function's last call had any */
};

struct outcome {
    uint64_t id;
    int64_t run_ns;
    int32_t code, task_code;
    int64_t started_at; /* of a task, on its worker's clock */
};

/* The place has only a size, unless it answers CALL_FETCH. In a REPLY, no place means "do without".
 */
struct answer {
    struct outcome outcome;
    struct place place;
};

/* Asks for room in the node's store. */
struct reservation {
    uint64_t task; /* whose results it is for, or 0 for an object */
    uint64_t least, most;
};

/* The task's result is also to go straight to the worker in this slot. */
struct pass_on {
    uint64_t id;
    uint64_t slot;
    struct contact contact; /* if the slot is now another worker's */
};

struct copy_order {
    uint64_t id;
    uint64_t source; /* the other store's id */
    struct contact contact;
    struct place from, to;
};

struct region {
    uint64_t id;
    uint64_t address, key;
};

/* A packet from a worker to its holder. */
enum holder_verb {
    HOLDER_LEND,
    HOLDER_TAKE_BACK,
    HOLDER_ADD_WORKER
};

/* What a worker knew of its own end. */
enum death_cause {
    DEATH_UNFORESEEN,
    DEATH_STOPPED,
    DEATH_EXPIRED, /* its task ran past its time-out */
    DEATH_THREW    /* a C++ exception left its task */
};

struct death {
    uint64_t last_started; /* the task's id */
    int64_t started_at;
    int32_t wait_status;
    uint32_t items_done; /* if that task was a batch */
    uint32_t cause;
    uint16_t out_of_memory; /* the kernel killed something for that while the worker lived */
    uint16_t orphaned;      /* its holder had gone */
};

#endif
