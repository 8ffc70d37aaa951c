/*
 * What a worker's monitor needs in order to say how a task ended. It lies in memory that the two
 * share, and is kept true as the task goes on, since the worker may die at any instruction.
 */
#ifndef CLUSTER_CRASH_REPORT_H
#define CLUSTER_CRASH_REPORT_H

#include "cluster/store/blob.h"
#include "cluster/transport/batch.h"
#include "cluster/transport/protocol.h"
#include "cluster/worker/backtrace.h"

enum {
    NOTE_SIZE = 600 /* so that it fits in cluster_last_error(), behind the cause */
};

struct crash_report {
    _Atomic uint64_t last_started; /* the task's id */
    _Atomic int64_t started_at;
    _Atomic uint32_t items_done; /* of a batch; their results are in `results` */
    _Atomic uint64_t result_size;
    _Atomic enum death_cause cause;
    char note[NOTE_SIZE + 1]; /* what was thrown, or the end of a program's stderr */
    struct backtrace backtrace;
    alignas(CLUSTER_ALIGNMENT) char results[BATCH_BYTES];
};

/* NULL on failure. */
struct crash_report *crash_report_new(void);
void crash_report_start_task(struct crash_report *report, const struct run *run, int64_t now);

/* For the monitor. Completes `death`, whose status is set, and returns the payload of its frame. */
struct blob *crash_report_read(const struct crash_report *report, struct death *death);

#endif
