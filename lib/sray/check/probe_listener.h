/* A probe's listening port. It lets in only those who know its key, which the job's owner alone
 * can read, and a caller who says nothing holds nobody else up. */
#ifndef SRAY_CHECK_PROBE_LISTENER_H
#define SRAY_CHECK_PROBE_LISTENER_H

#include <jansson.h>
#include <stdbool.h>

#include "util/loop.h"

enum {
    PROBE_KEY_LENGTH = 26,
    PROBE_CALLERS = 32, /* one more pushes the oldest out */
};

struct probe_listener {
    char key[PROBE_KEY_LENGTH + 1];
    int port;
    void (*serve)(void *context, int fd); /* the listener closes `fd` afterwards */
    void *context;

    struct watch listener;
    struct caller {
        struct watch watch;
        struct probe_listener *listener;
    } callers[PROBE_CALLERS];
    unsigned calls;
};

/* Listens on a port of the kernel's choice, as Ray's workers and NCCL do. False, with errno set, on
 * failure. */
bool probe_listener_open(struct probe_listener *listener);

/* Connects from `source` to the "address" and "port" of `peer`, and gives its "key". Returns a
 * blocking socket with a time limit, or -1 with errno set. */
int probe_connect(const char *source, const json_t *peer);

#endif
