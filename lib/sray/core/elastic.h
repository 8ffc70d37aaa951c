/* The part of the core's state with which a cluster grows, shrinks and outlives its job. */
#ifndef SRAY_CORE_ELASTIC_H
#define SRAY_CORE_ELASTIC_H

#include "core/policy.h"

#define POOL_DEFAULT "default"

/* The jobs that one set of sbatch flags makes. The server has the flags. */
struct pool {
    char *name;
    int64_t version; /* of its flags */
    int64_t min, max, idle_ms;
    struct shape node; /* a guess, until one has joined */
    int64_t nodes;     /* in each job */
    size_t sample;     /* the id of the last node that joined with these flags, or 0 */

    int64_t window;                   /* how many of its jobs may be on their way at once */
    int64_t short_since, spare_since; /* it has had too few jobs on their way, or too many */
    int refusals, failed_starts;      /* in a row */
    int64_t retry_at;
    char *trouble; /* the last of those */
    bool is_paused;
};

enum pool_job_state {
    POOL_JOB_SUBMITTING,
    POOL_JOB_UNCONFIRMED, /* sbatch failed in a way that may still have made it */
    POOL_JOB_QUEUED,      /* or running, until it calls */
    POOL_JOB_CALLED,      /* it has an allocation */
    POOL_JOB_ENDING,      /* it counts against the maximum until Slurm no longer has it */
};

struct pool_job {
    struct pool *pool; /* NULL for a stray one */
    int64_t version;
    enum pool_job_state state;
    uint32_t id;
    struct allocation *allocation;
    int64_t since;         /* in this state */
    int64_t listing;       /* the serial of the last listing that was asked for before then */
    int64_t running_since; /* as far as Slurm's listings show */
    char *reason;          /* Slurm's, for why it is pending */
    int times_unlisted;
    bool has_served, must_be_cancelled, is_being_cancelled;
};

/* What the head last said of the work that waits. */
struct load {
    int64_t serial, asked_at, next_at, deadline;
    int64_t answered, taken_at; /* the serial and the time of the question that was */
    struct demand *demands;
    size_t demand_count;
};

struct scaling {
    struct pool pools[POOLS_MAX];
    struct pool_job *jobs;
    size_t pool_count, job_count;
    int64_t plan_at;
    int64_t cancel_at;      /* the earliest for the next scancel */
    int64_t close_deadline; /* for the last of them, once the cluster ends */
    int cancels_by_name;    /* still to make then, for jobs whose ids sbatch never gave */
    bool is_submitting, is_cancelling, is_cancelling_by_name, is_closed, has_given_up;
};

/* One question to Slurm about all the jobs that matter. */
struct listing {
    int64_t serial, asked_at, next_at;
    int64_t wanted_at; /* for one that is needed before its regular time */
    bool is_awaited;
};

enum drain_reason {
    DRAIN_NONE,
    DRAIN_IDLE, /* the only one that Ray can refuse */
    DRAIN_POOL_TOO_LARGE,
    DRAIN_ASKED,
    DRAIN_TIME_LIMIT,
    DRAIN_PREEMPTION,
};

/* What a node would lose if it left now. It is known for those that drain or are of a pool. */
struct node_use {
    int64_t idle_ms, drivers, cpus, gpus, actors, object_megabytes;
};

/* Of a node, at the warning before a requeue. */
enum driver_state {
    DRIVERS_NONE,
    DRIVERS_UNREPORTED,
    DRIVERS_SIGNALLED, /* and some have not ended */
};

enum requeue_state {
    REQUEUE_OFF,
    REQUEUE_UNWARNED,
    REQUEUE_WARNED,
    REQUEUE_DUE, /* the command is being ended */
    REQUEUE_ASKED,
    REQUEUE_GRANTED, /* Slurm is about to end this run */
};

struct requeue {
    enum requeue_state state;
    int64_t deadline;        /* for what its state waits for */
    int64_t report_deadline; /* for the nodes to say which drivers they have signalled */
    int64_t warned_at, retry_at;
    int64_t signalled; /* drivers */
    bool is_command_held;
};

#endif
