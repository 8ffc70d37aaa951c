#include "util/verbs.h"

#include <errno.h>

enum {
    ACK_TIMEOUT = 17, /* 4.096 us << 17 is half a second, for each of the tries */
    RETRIES = 6
};

int verbs_query_port(struct ibv_context *device, struct verbs_port *port)
{
    if ((errno = ibv_query_port(device, port->number, &port->state)))
        return -1;
    return ibv_query_gid(device, port->number, port->gid_index, &port->gid) ? -1 : 0;
}

struct ibv_qp *verbs_queue_new(struct ibv_pd *domain, struct ibv_cq *completions,
                               const struct verbs_port *port, uint32_t depth, unsigned access)
{
    struct ibv_qp_init_attr shape = {
        .send_cq = completions,
        .recv_cq = completions,
        .cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    struct ibv_qp_attr initial = {
        .qp_state = IBV_QPS_INIT, .port_num = port->number, .qp_access_flags = access};
    struct ibv_qp *queue = ibv_create_qp(domain, &shape);
    int error =
        queue ? ibv_modify_qp(queue, &initial,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
              : 0;

    if (!error)
        return queue;
    (void)ibv_destroy_qp(queue); /* nobody can have reached it */
    errno = error;
    return NULL;
}

int verbs_connect(struct ibv_qp *queue, const struct verbs_port *port, uint32_t first_packet,
                  const struct verbs_card *other)
{
    const struct ibv_port_attr *own = &port->state;
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = other->mtu < own->active_mtu ? (enum ibv_mtu)other->mtu : own->active_mtu,
        .dest_qp_num = other->queue,
        .rq_psn = other->first_packet,
        .max_dest_rd_atomic = 1,
        .ah_attr = {.dlid = other->lid,
                    .port_num = port->number,
                    .is_global = own->link_layer == IBV_LINK_LAYER_ETHERNET ||
                                 own->flags & IBV_QPF_GRH_REQUIRED,
                    .grh = {.dgid = other->gid, .sgid_index = port->gid_index, .hop_limit = 255}},
    };
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = first_packet,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .max_rd_atomic = 1,
    };

    errno = ibv_modify_qp(queue, &receiving,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (!errno)
        errno = ibv_modify_qp(queue, &sending,
                              IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
    return errno ? -1 : 0;
}
