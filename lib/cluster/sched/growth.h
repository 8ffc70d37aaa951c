/* How a cluster may grow and shrink, and when a queue is worth more nodes. No I/O. */
#ifndef CLUSTER_GROWTH_H
#define CLUSTER_GROWTH_H

#include "cluster/api/request.h"

#define BACKLOG_SAMPLE_NS (500 * NS_PER_MS)

struct group_size {
    size_t least, most; /* nodes */
};

/* What Ray has announced besides its nodes. A fixed cluster that keeps its nodes has no groups. */
struct outlook {
    struct blob *groups;   /* a struct node for each kind of node, present or not */
    struct blob *sizes;    /* a struct group_size for each of those */
    struct blob *draining; /* a struct node for each one that must take no new task */
    bool ending;           /* every node is draining, so Ray grants no more leases */
    bool alone;            /* no other program uses the cluster */
};

void outlook_free(struct outlook *outlook);
bool outlook_is_draining(const struct outlook *outlook, const char *node);
/* The name of a draining node that is fit for the shape, or NULL. */
const char *outlook_draining_fit(const struct outlook *outlook, const struct shape *shape);
/* How many workers of this shape the cluster could grow to hold, if it holds `slots` now. */
size_t outlook_slots(const struct outlook *outlook, const struct shape *shape, size_t slots);
/* As shape_refuse(), but it also knows the nodes that may come, and those that are going. */
int outlook_refuse(const struct outlook *outlook, const struct shape *shape,
                   const struct node *nodes, size_t count);

/* The recent history of a queue. */
struct backlog {
    size_t finished; /* tasks, since the last sample */
    unsigned score;
    bool wants_nodes;
};

/* To be called every BACKLOG_SAMPLE_NS. `mean_ns` is how long recent tasks ran. */
void backlog_sample(struct backlog *backlog, size_t queued, size_t workers, int64_t mean_ns);

#endif
