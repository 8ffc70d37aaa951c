/* A cluster's ports are one block out of a sequence that the job's id fixes, so that the cluster
 * can be found from the id alone. */
#ifndef SRAY_PROTO_PORTS_H
#define SRAY_PROTO_PORTS_H

#include <stdbool.h>
#include <stdint.h>

#include "options.h"

/* Offsets into a block. */
enum port {
    PORT_CONTROL,
    PORT_PROXY,
    PORT_GCS,
    PORT_DASHBOARD,
    PORT_CLIENT_SERVER,
    PORT_AUTOSCALER_METRICS,
    PORT_DASHBOARD_METRICS,
    PORT_FIRST_FREE = 16, /* the rest are the user's */
};

enum {
    PORT_TRIES = 16
};

struct port_sequence {
    int firsts[PORT_TRIES]; /* the first port of each block */
    int count;
};

/* `site_range` is LOW-HIGH, or NULL for the default. No block comes twice. */
struct port_sequence port_sequence(uint32_t job, const char *site_range);

/* Moves the blocks that touch the kernel's ephemeral range to the end, keeping their order. */
void port_sequence_avoid(struct port_sequence *sequence, int low, int high);

struct port_block {
    int first;
    int sockets[PORT_BLOCK_SIZE]; /* listening; -1 once given away */
};

/* Takes the first block of the sequence that is wholly free. Dies if there is none. */
void port_block_claim(struct port_block *block, uint32_t job, const char *site_range);

/* The caller now owns the listening socket. */
int port_block_take(struct port_block *block, enum port port);

/* Lets go of the ports from `first` on. */
void port_block_release(struct port_block *block, enum port first);

/* Lets Ray bind its ports below `end`, while the kernel still keeps them from passing connections.
 */
void port_block_yield_to_ray(struct port_block *block, enum port end);

#endif
