#include "cluster/transport/rdma.h"

#include "cluster/table.h"
#include "util/random.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONGEST_READ = 16 << 20,
    PACKET_NUMBERS = 1 << 24
};

struct rdma {
    struct ibv_context *device;
    struct verbs_port port;
    struct ibv_pd *domain;
    struct ibv_comp_channel *events;
    struct watch watch;
    struct table registrations;
};

/* `region` is NULL if the segment could not be registered, as under a low `ulimit -l`. */
struct registration {
    struct entry segment;
    struct ibv_mr *region;
};

struct rdma_channel {
    struct rdma *rdma;
    struct ibv_cq *completions;
    struct ibv_qp *queue;
    uint32_t first_packet;
    void (*done)(void *context, bool succeeded);
    void *context;

    /* What is left of the read. */
    struct region from;
    struct ibv_sge to;
    uint64_t left;
};

static union ibv_gid gid_for(const struct contact *contact)
{
    struct sockaddr_in6 v6;
    struct sockaddr_in v4;
    union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};

    memcpy(&v6, contact->address, sizeof v6);
    memcpy(&v4, contact->address, sizeof v4);
    if (v6.sin6_family == AF_INET6)
        memcpy(gid.raw, &v6.sin6_addr, sizeof gid.raw);
    else if (v4.sin_family == AF_INET)
        memcpy(gid.raw + 12, &v4.sin_addr, sizeof v4.sin_addr);
    return gid;
}

/* InfiniBand is best; then RoCE v2 at our own address, and then at any that can be routed. */
static int rate_gid(const struct ibv_gid_entry *entry, const union ibv_gid *own)
{
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return 4;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || entry->gid.raw[0] == 0xfe)
        return 1;
    return memcmp(entry->gid.raw, own->raw, sizeof own->raw) == 0 ? 3 : 2;
}

static bool is_chosen(const char *choice, struct ibv_context *device, int number)
{
    const char *name = ibv_get_device_name(device->device);
    char with_port[IBV_SYSFS_NAME_MAX + 16];

    (void)snprintf(with_port, sizeof with_port, "%s:%d", name, number);
    return !choice || !*choice || strcmp(choice, name) == 0 || strcmp(choice, with_port) == 0;
}

/* Returns the rating of the device's best port, or 0. */
static int best_port(struct ibv_context *device, const union ibv_gid *own, struct verbs_port *best)
{
    struct ibv_device_attr traits;
    int rating = 0;

    if (device->device->transport_type != IBV_TRANSPORT_IB || ibv_query_device(device, &traits))
        return 0;
    for (int number = 1; number <= traits.phys_port_cnt; number++) {
        struct ibv_port_attr state;
        struct ibv_gid_entry entry;

        if (!is_chosen(getenv("CLUSTER_RDMA"), device, number) ||
            ibv_query_port(device, (uint8_t)number, &state) || state.state != IBV_PORT_ACTIVE)
            continue;
        for (int i = 0; i < state.gid_tbl_len && i <= UINT8_MAX; i++) {
            if (ibv_query_gid_ex(device, (uint32_t)number, (uint32_t)i, &entry, 0) ||
                rate_gid(&entry, own) <= rating)
                continue;
            rating = rate_gid(&entry, own);
            *best = (struct verbs_port){.number = (uint8_t)number, .gid_index = (uint8_t)i};
        }
    }
    return rating;
}

static void open_best_device(struct rdma *rdma, const union ibv_gid *own)
{
    struct ibv_device **all = ibv_get_device_list(NULL);
    int best = 0;

    for (struct ibv_device **each = all; each && *each; each++) {
        struct ibv_context *device = ibv_open_device(*each), *other = device;
        struct verbs_port port = {0};
        int rating = device ? best_port(device, own, &port) : 0;

        if (rating > best) {
            best = rating;
            other = rdma->device;
            rdma->device = device;
            rdma->port = port;
        }
        if (other)
            (void)ibv_close_device(other); /* nothing was made with it */
    }
    if (all)
        ibv_free_device_list(all);
}

static bool read_next_part(struct rdma_channel *channel)
{
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {.sg_list = &channel->to,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_READ,
                                  .wr.rdma = {channel->from.address, (uint32_t)channel->from.key}};

    channel->to.length = channel->left < LONGEST_READ ? (uint32_t)channel->left : LONGEST_READ;
    return ibv_req_notify_cq(channel->completions, 0) == 0 &&
           ibv_post_send(channel->queue, &request, &refused) == 0;
}

static void on_completion(void *context)
{
    struct rdma *rdma = context;
    struct ibv_cq *completions;
    struct ibv_wc completion;
    void *owner;

    if (ibv_get_cq_event(rdma->events, &completions, &owner))
        return; /* it was for a channel that has been freed since */
    ibv_ack_cq_events(completions, 1);

    struct rdma_channel *channel = owner;
    bool succeeded =
        ibv_poll_cq(completions, 1, &completion) == 1 && completion.status == IBV_WC_SUCCESS;
    channel->from.address += channel->to.length;
    channel->to.addr += channel->to.length;
    channel->left -= channel->to.length;
    if (!succeeded || !channel->left || !read_next_part(channel))
        channel->done(channel->context, succeeded && !channel->left);
}

struct rdma *rdma_open(struct event_loop *loop, const struct contact *own)
{
    static struct rdma rdma; /* it lasts as long as the process */
    union ibv_gid gid = gid_for(own);

    open_best_device(&rdma, &gid);
    if (!rdma.device || verbs_query_port(rdma.device, &rdma.port) < 0 ||
        !(rdma.domain = ibv_alloc_pd(rdma.device)) ||
        !(rdma.events = ibv_create_comp_channel(rdma.device)))
        return NULL;
    rdma.watch = (struct watch){rdma.events->fd, 0, on_completion, &rdma};
    if (fcntl(rdma.watch.fd, F_SETFL, O_NONBLOCK) < 0 ||
        event_loop_watch(loop, &rdma.watch, EPOLLIN) < 0)
        return NULL;
    return &rdma;
}

struct rdma_channel *rdma_channel_new(struct rdma *rdma,
                                      void (*done)(void *context, bool succeeded), void *context,
                                      struct verbs_card *card)
{
    struct rdma_channel *channel = rdma ? malloc(sizeof *channel) : NULL;

    if (!channel)
        return NULL;
    *channel = (struct rdma_channel){.rdma = rdma, .done = done, .context = context};
    if (random_bytes(&channel->first_packet, sizeof channel->first_packet) < 0 ||
        !(channel->completions = ibv_create_cq(rdma->device, 2, channel, rdma->events, 0)) ||
        !(channel->queue = verbs_queue_new(rdma->domain, channel->completions, &rdma->port, 1,
                                           done ? 0 : IBV_ACCESS_REMOTE_READ))) {
        rdma_channel_free(channel);
        return NULL;
    }
    channel->first_packet %= PACKET_NUMBERS;
    *card = (struct verbs_card){rdma->port.gid,
                                channel->queue->qp_num,
                                channel->first_packet,
                                rdma->port.state.lid,
                                (uint16_t)rdma->port.state.active_mtu,
                                0};
    return channel;
}

bool rdma_channel_connect(struct rdma_channel *channel, const struct verbs_card *other)
{
    return verbs_connect(channel->queue, &channel->rdma->port, channel->first_packet, other) == 0;
}

void rdma_channel_free(struct rdma_channel *channel)
{
    if (!channel)
        return;
    /* If the device might still write, only the end of the process makes the memory safe. */
    if ((channel->queue && ibv_destroy_qp(channel->queue)) ||
        (channel->completions && ibv_destroy_cq(channel->completions)))
        abort();
    free(channel);
}

static struct ibv_mr *region_of(struct rdma *rdma, const struct mapping *mapping)
{
    struct entry *entry = table_find(&rdma->registrations, mapping->segment);
    struct registration *known =
        entry ? container_of(entry, struct registration, segment) : malloc(sizeof *known);

    if (known && !entry) {
        known->segment.key = mapping->segment;
        known->region = ibv_reg_mr(rdma->domain, mapping->start, mapping->length,
                                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
        table_insert(&rdma->registrations, &known->segment);
    }
    return known ? known->region : NULL;
}

bool rdma_expose(struct rdma *rdma, const struct view *view, struct region *region)
{
    const struct ibv_mr *registered = region_of(rdma, view->mapping);

    region->address = (uintptr_t)view->bytes;
    region->key = registered ? registered->rkey : 0;
    return registered != NULL;
}

bool rdma_read(struct rdma_channel *channel, const struct region *from, const struct view *to,
               uint64_t size)
{
    const struct ibv_mr *registered = region_of(channel->rdma, to->mapping);

    if (!registered)
        return false;
    channel->from = *from;
    channel->to = (struct ibv_sge){(uintptr_t)to->bytes, 0, registered->lkey};
    channel->left = size;
    return read_next_part(channel);
}

void rdma_forget(struct rdma *rdma, uint64_t segment)
{
    struct entry *entry = rdma ? table_find(&rdma->registrations, segment) : NULL;
    struct registration *known = entry ? container_of(entry, struct registration, segment) : NULL;

    if (!known)
        return;
    if (known->region && ibv_dereg_mr(known->region))
        abort(); /* as above: Ray is about to give that memory to others */
    table_remove(&rdma->registrations, entry);
    free(known);
}
