/* What a process knows from its start if it is a worker. */
#ifndef CLUSTER_WORKER_MONITOR_H
#define CLUSTER_WORKER_MONITOR_H

#include "cluster/transport/outbox.h"
#include "cluster/worker/crash_report.h"

#include <sys/types.h>

struct worker_process {
    pid_t pid; /* 0 in a driver */
    int64_t started_at;
    struct outbox *outbox;
    struct crash_report *report;
    int deposit[2]; /* a descriptor that is in this socket stays open until the monitor has ended */
    bool has_holder;
    char *node, *gpus;
};

extern struct worker_process this_worker;

/* Ends a worker that cannot go on, saying why. The driver takes it as a crash. */
_Noreturn void worker_abort(const char *why);

#endif
