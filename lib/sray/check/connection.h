/* Connections between probes. A probe serves only callers who know its key, which the job's owner
 * alone can read. The sockets block, with a time limit. On failure errno is set. */
#ifndef SRAY_CHECK_CONNECTION_H
#define SRAY_CHECK_CONNECTION_H

#include <jansson.h>

#include "util/secret_listener.h"

/* Listens on a port of the kernel's choice, as Ray's workers and NCCL do. */
bool connection_listen(struct secret_listener *listener);
/* Prepares a socket that the listener gave. */
bool connection_accept(int fd);

/* Connects from `source` to the "address" and "port" of `peer`, and gives its "key". Returns the
 * socket, or -1. */
int connection_open(const char *source, const json_t *peer);

#endif
