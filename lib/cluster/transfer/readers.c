/* Giving values to those who ask: the driver, and other nodes' stores. */
#include "cluster/transfer/store_process.h"

#include "util/io.h"

#include <stdlib.h>

struct reader {
    struct store_process *store;
    struct rdma_channel *channel;
    struct link link;
};

bool store_serve_read(struct store_process *store, struct link *link, const struct frame *frame)
{
    struct input wanted;
    struct view view;

    if (!frame_body(frame, &wanted, sizeof wanted))
        return false;

    struct outcome outcome = {.id = wanted.id, .code = store_view(store, &wanted.place, &view)};
    struct region region = {.id = wanted.id};
    if (outcome.code) {
        struct blob *message = blob_printf("%s", cluster_last_error());

        link_send(link, FRAME_DATA, &outcome, sizeof outcome, message);
        blob_drop(message);
    } else if (frame->kind == FRAME_LOCATE && rdma_expose(store->rdma, &view, &region)) {
        link_send(link, FRAME_REGION, &region, sizeof region, NULL);
    } else {
        link_send_view(link, FRAME_DATA, &outcome, sizeof outcome, view.bytes, wanted.place.size);
    }
    return true;
}

static bool on_card(struct reader *reader, const struct frame *frame)
{
    struct verbs_card own, other;

    if (reader->channel || !frame_body(frame, &other, sizeof other))
        return false;
    reader->channel = rdma_channel_new(store_rdma(reader->store), NULL, NULL, &own);
    if (reader->channel && !rdma_channel_connect(reader->channel, &other)) {
        rdma_channel_free(reader->channel);
        reader->channel = NULL;
    }
    link_send(&reader->link, FRAME_CARD, &own, reader->channel ? sizeof own : 0, NULL);
    return true;
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct reader *reader = context;

    if (frame->kind == FRAME_CARD)
        return on_card(reader, frame);
    return (frame->kind == FRAME_READ || (frame->kind == FRAME_LOCATE && reader->channel)) &&
           store_serve_read(reader->store, &reader->link, frame);
}

static void on_ready(void *context)
{
    struct reader *reader = context;

    if (link_serve(&reader->link, on_frame))
        return;
    rdma_channel_free(reader->channel);
    link_close(&reader->link);
    free(reader);
}

void store_accept(void *context, int fd)
{
    struct store_process *store = context;
    struct reader *reader = calloc(1, sizeof *reader);

    if (!reader) {
        close_fd(&fd);
        return;
    }
    reader->store = store;
    if (link_open(&reader->link, &store->transport, fd, on_ready, reader))
        free(reader);
}
