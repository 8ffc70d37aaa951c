/* Starting and reaping the driver's children, without disturbing the program. */
#ifndef CLUSTER_SPAWN_H
#define CLUSTER_SPAWN_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct spawn {
    const char *program; /* looked up on PATH */
    char *const *arguments;
    char *const *settings; /* NAME=VALUE, up to a NULL: these amend our own environment */
    int *requests;         /* unless NULL, gets our end of its HOLDER_FD */
};

/* The child gets a socket as DRIVER_FD; `socket` gets our end. Its stdin is /dev/null. */
int spawn(const struct spawn *what, pid_t *pid, int *socket);

/* Has a worker's monitor fork another worker. `socket` gets our end of its connection. */
int spawn_beside(int requests, int *socket);

/* Over a socket of packets, such as `requests`. The second returns -1 if no more will come. */
bool descriptor_send(int channel, int fd);
int descriptor_receive(int channel);

/* Returns whether the child has gone. The program's own wait() may have taken it. */
bool reap(pid_t pid, bool wait);

#endif
