/*
 * The process that moves a node's large results: to and from the driver, and from other nodes. It
 * is the program, run again, but it never reaches main(). It decides nothing, and knows no object:
 * each order says where the bytes are and where they go.
 */
#ifndef CLUSTER_STORE_PROCESS_H
#define CLUSTER_STORE_PROCESS_H

#include "cluster/transport/contact.h"
#include "cluster/transport/rdma.h"

struct store_process {
    struct transport transport;
    struct link driver;
    struct contact_listener listener;
    struct mappings mappings;
    struct rdma *rdma;
    bool has_sought_rdma;
    TAILQ_HEAD(, source) sources;
};

/* store_process.c. A segment stays mapped until the driver takes it away, and so does the view. */
int store_view(struct store_process *store, const struct place *place, struct view *view);
/* NULL if the node has none. It is not looked for until there is another node. */
struct rdma *store_rdma(struct store_process *store);
/* Tells the driver that a copy is whole or, with a code, why not. */
void store_report(struct store_process *store, struct outcome outcome, const char *message);

/* readers.c: answers FRAME_READ or FRAME_LOCATE; takes on another store that has called. */
bool store_serve_read(struct store_process *store, struct link *link, const struct frame *frame);
void store_accept(void *store, int fd);

/* sources.c */
bool store_copy(struct store_process *store, const struct frame *frame);
void store_forget_source(struct store_process *store, uint64_t id);

#endif
