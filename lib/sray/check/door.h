/* A probe's listening port. It lets in only those who know its key, which the job's owner alone
 * can read, and a caller who says nothing holds nobody else up. */
#ifndef SRAY_CHECK_DOOR_H
#define SRAY_CHECK_DOOR_H

#include <jansson.h>
#include <stdbool.h>

#include "util/loop.h"

enum {
    DOOR_KEY_LENGTH = 26,
    DOOR_CALLERS = 32, /* one more pushes the oldest out */
};

struct door {
    char key[DOOR_KEY_LENGTH + 1];
    int port;
    void (*serve)(void *context, int fd); /* the door closes `fd` afterwards */
    void *context;

    struct watch listener;
    struct caller {
        struct watch watch;
        struct door *door;
    } callers[DOOR_CALLERS];
    unsigned calls;
};

/* Listens on a port of the kernel's choice, as Ray's workers and NCCL do. False, with errno set, on
 * failure. */
bool door_open(struct door *door);

/* Connects from `source` to the "address" and "port" of `peer`, and gives its "key". Returns a
 * blocking socket with a time limit, or -1 with errno set. */
int door_enter(const char *source, const json_t *peer);

#endif
