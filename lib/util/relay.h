/* Copies bytes both ways between two sockets. Each way ends by itself, as it would with no relay.
 */
#ifndef UTIL_RELAY_H
#define UTIL_RELAY_H

#include "util/buffer.h"
#include "util/loop.h"

struct relay_end {
    struct relay *relay;
    struct watch watch;
    struct buffer unsent; /* on its way to this end; the owner may fill it before the start */
    bool has_said_all, has_heard_all;
};

/* It starts zeroed. */
struct relay {
    struct relay_end ends[2];
    loop_fn *on_end;
    void *context;
};

/* Takes over both descriptors. `on_end` comes once both ways have ended, and must close it. */
void relay_start(struct relay *relay, int first, int second, loop_fn *on_end, void *context);

/* Safe on one that has never started. */
void relay_close(struct relay *relay);

#endif
