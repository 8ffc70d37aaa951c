/* One end of a reliable RDMA connection, with a buffer that the other end may read and write. */
#ifndef SRAY_CHECK_QUEUE_PAIR_H
#define SRAY_CHECK_QUEUE_PAIR_H

#include <jansson.h>
#include <stdbool.h>

#include "util/verbs.h"

enum {
    QUEUE_PAIR_BUFFER = 1 << 20,
    QUEUE_PAIR_DEPTH = 8,
};

/* It starts zeroed. A call that returns false has set `error`. */
struct queue_pair {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_cq *completions;
    struct ibv_mr *region;
    struct ibv_qp *queue;
    struct verbs_port port;
    uint64_t *buffer;
    uint64_t remote_buffer;
    uint32_t remote_key;
    char *error;
};

/* `port` is from fabric_survey. RoCE uses its GID for `address`, if it has one. */
bool queue_pair_open(struct queue_pair *pair, const json_t *port, const char *address);
void queue_pair_close(struct queue_pair *pair);

/* Adds to `card` what the other end's queue_pair_connect needs. */
void queue_pair_introduce(const struct queue_pair *pair, json_t *card);
bool queue_pair_connect(struct queue_pair *pair, const json_t *card);

/* Start a read or a write of the first `size` bytes, and wait for the oldest one to finish. */
bool queue_pair_post(struct queue_pair *pair, enum ibv_wr_opcode operation, uint32_t size);
bool queue_pair_wait(struct queue_pair *pair);

#endif
