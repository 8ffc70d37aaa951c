/*
 * Reading another node's store by RDMA. Memory can be read only through a channel, and a channel is
 * connected only to one who has given the store's secret. Nothing can be written.
 *
 * A call that fails says nothing more, since TCP then takes over.
 */
#ifndef CLUSTER_RDMA_H
#define CLUSTER_RDMA_H

#include "cluster/store/mapping.h"
#include "cluster/transport/protocol.h"
#include "util/event_loop.h"
#include "util/verbs.h"

struct rdma;
struct rdma_channel;

/* Picks a port, by CLUSTER_RDMA or else by the address in `own`. NULL if there is none. */
struct rdma *rdma_open(struct event_loop *loop, const struct contact *own);

/*
 * `rdma` may be NULL. `done` is told how each read has ended, and may free the channel. It is NULL
 * at the end that is read.
 */
struct rdma_channel *rdma_channel_new(struct rdma *rdma,
                                      void (*done)(void *context, bool succeeded), void *context,
                                      struct verbs_card *card);
bool rdma_channel_connect(struct rdma_channel *channel, const struct verbs_card *other);
/* Accepts NULL. A read that was under way writes no more. */
void rdma_channel_free(struct rdma_channel *channel);

/* Says how others can read what a writable view shows. */
bool rdma_expose(struct rdma *rdma, const struct view *view, struct region *region);
/* Starts to read into a writable view. A channel does one read at a time. */
bool rdma_read(struct rdma_channel *channel, const struct region *from, const struct view *to,
               uint64_t size);
void rdma_forget(struct rdma *rdma, uint64_t segment);

#endif
