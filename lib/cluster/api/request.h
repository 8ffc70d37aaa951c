/* What the public calls ask of a backend, and what they get back. Plain data, with no lock. */
#ifndef CLUSTER_REQUEST_H
#define CLUSTER_REQUEST_H

#include "cluster/store/blob.h"
#include "cluster/transport/batch.h"
#include "cluster/transport/protocol.h"

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_SECOND (1000 * NS_PER_MS)
#define NEVER INT64_MAX
#define LONGEST_TIMEOUT 1e9 /* seconds; anything longer is for ever */

struct request {
    struct call call;
    const struct shape *shape;
    const char *target;           /* of a Python call */
    struct blob *arg;             /* the backend holds it if it needs it */
    cluster_future_t *stored_arg; /* in its place, from the backend's put() */
    cluster_future_t *const *inputs;
    size_t input_count;
};

/* Until it has finished, only `cluster`, `outputs` and the fields below those mean anything. */
struct cluster_future {
    struct blob *value; /* the result, unless it is stored, or after a failure the message */
    int64_t run_ns;
    int32_t code, task_code;
    cluster_t *cluster;
    uint32_t outputs;
    uint32_t watchers;
    cluster_future_t *fetched; /* the CALL_FETCH that brings a stored result here */
    bool finished;
    bool is_stored; /* its result cannot be read here without that */
    bool is_wanted; /* the program has asked for the result's bytes */
    bool marked;    /* while cluster_wait() looks for repeats */
};

/* Of a call's `timeout`. It is 0 if there is none, and otherwise at least 1. */
static inline int64_t timeout_ns(float seconds)
{
    return seconds > 0 && seconds <= LONGEST_TIMEOUT
               ? (int64_t)(seconds * (double)NS_PER_SECOND) + 1
               : 0;
}

/* For a future that has failed. */
static inline const char *future_message(const cluster_future_t *future)
{
    return future->value ? future->value->bytes : cluster_strerror(future->code);
}

#endif
