/* One end of a forwarded connection: it calls the supervisor, and once that says OPENED, copies
 * bytes between the call and a local socket. server/tunnels.c joins the two ends. */
#ifndef SRAY_PROTO_TUNNEL_H
#define SRAY_PROTO_TUNNEL_H

#include "proto/channel.h"

struct supervisor_address {
    char *address;
    uint32_t job;
};

/* `failure` is a FAILED, or NULL if the tunnel has opened. */
typedef void tunnel_outcome_fn(void *context, const struct message *failure);

/* Takes over `local`, or with -1 only tries. `first` is a FORWARD or a CONNECTED. The callback
 * comes once, perhaps before this returns. */
void tunnel_open(const struct supervisor_address *supervisor, const struct message *first,
                 int local, tunnel_outcome_fn *callback, void *context);

#endif
