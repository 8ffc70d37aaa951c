/* A worker, as the driver sees it. */
#ifndef CLUSTER_PEER_H
#define CLUSTER_PEER_H

#include "cluster/sched/pool.h"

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

struct peer {
    struct lease *lease;
    TAILQ_ENTRY(peer) in_lease;
    TAILQ_ENTRY(peer) idle; /* in pool->idle */
    enum peer_state state;
    bool leaving; /* its node is draining */
    int64_t ready_at, idle_since, startup_ns;

    struct task_queue sent; /* in the order it will answer them */
    size_t sent_count;
    uint16_t epoch;
    bool stalled; /* on the first of `sent` */
    bool has_answered;

    bool died;
    struct death death;
    struct children children;
    char node[NAME_SIZE];
    struct link link;
};

/* peer.c. Takes over `fd`, even on failure. */
int peer_open(struct lease *lease, int fd, const char *node);
void peer_send_task(struct peer *peer, struct task *task);
/* Asks an idle worker to end. */
void peer_stop(struct peer *peer);
void peer_set_state(struct peer *peer, enum peer_state state);
/* If its node is draining, it gets no more tasks, and leaves its place in the pool to another. */
void peer_follow_node(struct peer *peer);
/* Queues again all but the first `keep` of the tasks that were sent. */
void peer_take_back(struct peer *peer, size_t keep);

/* loss.c: retries or fails a departed worker's tasks, and frees it. */
void peer_lost(struct peer *peer);

/* nested.c */
bool nested_handle(struct peer *peer, const struct frame *frame);
void nested_answer(const struct task *task);
void nested_close(struct peer *peer);

#endif
