/* What a process knows from birth if it is a worker. */
#ifndef CLUSTER_KEEPER_H
#define CLUSTER_KEEPER_H

#include "cluster/worker/outbox.h"

#include <sys/types.h>

struct birth {
    pid_t pid; /* 0 in a driver */
    int64_t time;
    struct outbox *outbox;
    bool has_holder;
    char *node, *gpus;
};

extern struct birth birth;

/* Ends a worker that cannot go on, saying why. The driver takes it as a crash. */
_Noreturn void worker_abort(const char *why);

#endif
