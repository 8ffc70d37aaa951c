/* The part of the core's state with which a cluster shows what it does and what it has used. */
#ifndef SRAY_CORE_REPORTING_H
#define SRAY_CORE_REPORTING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum question {
    QUESTION_SPILL,
    QUESTION_USAGE,
    QUESTION_VIEW,
    QUESTION_WORK, /* for the head alone */
    QUESTION_STACKS,
    QUESTION_COUNT
};

/* A wait for the nodes' answers. A zeroed one is over. */
struct poll {
    enum question question;
    int64_t since;
    size_t next; /* the nodes before it hold nothing up */
};

enum outcome {
    OUTCOME_RUNNING,
    OUTCOME_COMPLETED,
    OUTCOME_FAILED,
    OUTCOME_TIMEOUT,
    OUTCOME_INTERRUPTED, /* by any other signal to end, such as that of scancel */
    OUTCOME_REQUEUED,
};

enum {
    USAGE_LEAST_MS = 60000 /* a shorter run is mostly Ray's start */
};

struct reporting {
    int64_t sample_at;
    enum outcome outcome;
    bool has_seen_stop;

    int64_t write_at;       /* for the next copy of the report */
    int64_t write_deadline; /* until which the leader waits for one that is being written */
    bool is_writing, has_warned;
};

/* The stacks that are saved shortly before the time limit. */
struct last_stacks {
    int64_t deadline; /* for its next step */
    struct poll poll;
    bool is_near_limit, are_saved;
};

#endif
