/* Setting up a reliable RDMA connection. A call that fails returns -1 or NULL, with errno set. */
#ifndef UTIL_VERBS_H
#define UTIL_VERBS_H

#include <infiniband/verbs.h>

struct verbs_port {
    uint8_t number, gid_index; /* the caller sets these two */
    struct ibv_port_attr state;
    union ibv_gid gid;
};

/* What each end must know of the other. */
struct verbs_card {
    union ibv_gid gid;
    uint32_t queue, first_packet;
    uint16_t lid, mtu;
    uint32_t unused;
};

int verbs_query_port(struct ibv_context *device, struct verbs_port *port);

/* `access` is what the other end may do. Every request is reported to `completions`. */
struct ibv_qp *verbs_queue_new(struct ibv_pd *domain, struct ibv_cq *completions,
                               const struct verbs_port *port, uint32_t depth, unsigned access);
int verbs_connect(struct ibv_qp *queue, const struct verbs_port *port, uint32_t first_packet,
                  const struct verbs_card *other);

#endif
