#include "check/queue_pair.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "hardware/fabric.h"
#include "util/clock.h"
#include "util/message.h"
#include "util/record.h"

enum {
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    COMPLETION_MS = 20000, /* for a device that does not even report its failure */
};

static bool fail(struct queue_pair *pair, const char *what, const char *cause)
{
    append(&pair->error, "cannot %s: %s", what, cause);
    return false;
}

static struct ibv_context *open_device(const char *name)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;
    int cause = ENODEV;

    if (!devices)
        return NULL;
    for (struct ibv_device **device = devices; *device && !context; device++) {
        if (strcmp(ibv_get_device_name(*device), name) == 0 &&
            !(context = ibv_open_device(*device)))
            cause = errno;
    }
    ibv_free_device_list(devices);
    errno = cause;
    return context;
}

bool queue_pair_open(struct queue_pair *pair, const json_t *port, const char *address)
{
    const json_t *gid = fabric_gid(port, address);

    pair->port.number = (uint8_t)get_number(port, "port");
    pair->port.gid_index = (uint8_t)get_number(gid ? gid : fabric_gid(port, NULL), "index");
    pair->buffer = allocate(QUEUE_PAIR_BUFFER);
    if (!(pair->context = open_device(get_text(port, "device"))) ||
        verbs_query_port(pair->context, &pair->port) < 0 ||
        !(pair->domain = ibv_alloc_pd(pair->context)))
        return fail(pair, "open the device", strerror(errno));
    if (!(pair->completions = ibv_create_cq(pair->context, QUEUE_PAIR_DEPTH, NULL, NULL, 0)) ||
        !(pair->region = ibv_reg_mr(pair->domain, pair->buffer, QUEUE_PAIR_BUFFER, ACCESS)))
        return fail(pair, "register memory",
                    errno == ENOMEM ? "the limit on locked memory is too low" : strerror(errno));
    pair->queue =
        verbs_queue_new(pair->domain, pair->completions, &pair->port, QUEUE_PAIR_DEPTH, ACCESS);
    return pair->queue || fail(pair, "create a queue pair", strerror(errno));
}

void queue_pair_close(struct queue_pair *pair)
{
    if ((pair->queue && ibv_destroy_qp(pair->queue)) ||
        (pair->region && ibv_dereg_mr(pair->region)))
        die("cannot close an RDMA connection"); /* its peer could still write to the buffer */
    if ((pair->completions && ibv_destroy_cq(pair->completions)) ||
        (pair->domain && ibv_dealloc_pd(pair->domain)) ||
        (pair->context && ibv_close_device(pair->context)))
        say("cannot close an RDMA device");
    free(pair->buffer);
    free(pair->error);
}

void queue_pair_introduce(const struct queue_pair *pair, json_t *card)
{
    char gid[INET6_ADDRSTRLEN];

    put_text(card, "gid", inet_ntop(AF_INET6, pair->port.gid.raw, gid, sizeof(gid)));
    put_number(card, "lid", pair->port.state.lid);
    put_number(card, "mtu", pair->port.state.active_mtu);
    put_number(card, "queue", pair->queue->qp_num);
    put_number(card, "buffer", (int64_t)(uintptr_t)pair->buffer);
    put_number(card, "key", pair->region->rkey);
}

bool queue_pair_connect(struct queue_pair *pair, const json_t *card)
{
    struct verbs_card other = {.queue = (uint32_t)get_number(card, "queue"),
                               .lid = (uint16_t)get_number(card, "lid"),
                               .mtu = (uint16_t)get_number(card, "mtu")};

    pair->remote_buffer = (uint64_t)get_number(card, "buffer");
    pair->remote_key = (uint32_t)get_number(card, "key");
    if (inet_pton(AF_INET6, get_text(card, "gid"), other.gid.raw) != 1)
        return fail(pair, "connect", "the other end gave no GID");
    return verbs_connect(pair->queue, &pair->port, 0, &other) == 0 ||
           fail(pair, "connect", strerror(errno));
}

bool queue_pair_post(struct queue_pair *pair, enum ibv_wr_opcode operation, uint32_t size)
{
    struct ibv_sge local = {(uintptr_t)pair->buffer, size, pair->region->lkey};
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {
        .sg_list = &local,
        .num_sge = 1,
        .opcode = operation,
        .wr.rdma = {pair->remote_buffer, pair->remote_key},
    };
    int error = ibv_post_send(pair->queue, &request, &refused);

    return !error || fail(pair, "start a transfer", strerror(error));
}

bool queue_pair_wait(struct queue_pair *pair)
{
    int64_t deadline = clock_ms() + COMPLETION_MS;
    struct ibv_wc completion;
    int count;

    while ((count = ibv_poll_cq(pair->completions, 1, &completion)) == 0 && clock_ms() < deadline)
        sched_yield(); /* a device in software needs the CPU */
    if (count <= 0)
        return fail(pair, "transfer", "the device does not answer");
    return completion.status == IBV_WC_SUCCESS ||
           fail(pair, "transfer", ibv_wc_status_str(completion.status));
}
