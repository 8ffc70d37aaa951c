/* The supervisor's decisions, with no I/O: events go in, and actions come out. cluster.c has the
 * cluster's whole life, and tests/sim runs this same code against a simulated world. */
#ifndef SRAY_CORE_CORE_H
#define SRAY_CORE_CORE_H

#include "core/command.h"
#include "core/elastic.h"
#include "core/reporting.h"

enum {
    RESTARTS_MAX = 3 /* of Ray on one node */
};

enum cluster_state {
    CLUSTER_GATHERING,     /* the agents call and report */
    CLUSTER_PROBING,       /* they try a network */
    CLUSTER_CHECKING,      /* check=on */
    CLUSTER_WAITING,       /* the command runs; nobody has asked for Ray */
    CLUSTER_STARTING,      /* Ray starts on every node */
    CLUSTER_READY,         /* clients get in */
    CLUSTER_AWAITING_JOBS, /* the command has ended, but jobs submitted to Ray may not have */
    CLUSTER_STOPPING,
    CLUSTER_STOPPED, /* the command may still run */
    CLUSTER_EXITED,
};

enum allocation_state {
    ALLOCATION_ASKING,   /* until the cluster has its network */
    ALLOCATION_ADMITTED, /* its nodes catch up with the others */
    ALLOCATION_JOINED,   /* where the cluster's own begins */
    ALLOCATION_LEAVING,
    ALLOCATION_GONE,
};

enum node_state {
    NODE_EXPECTED,
    NODE_SURVEYING,
    NODE_SURVEYED,
    NODE_PROBING,
    NODE_IDLE,
    NODE_PREPARING, /* Python imports Ray */
    NODE_PREPARED,
    NODE_STARTING,
    NODE_RUNNING,
    NODE_FAILING, /* for a moment, in which its cause may become known */
    NODE_HALTING, /* then IDLE again */
    NODE_STOPPING,
    NODE_GONE,
    NODE_STATE_COUNT
};

enum dashboard_state {
    DASHBOARD_NONE,
    DASHBOARD_WANTED, /* it is up, or will be */
    DASHBOARD_GONE,   /* but the jobs that it took go on */
};

struct config {
    const char *name; /* JOBID[.STEP] */
    bool has_command, is_interactive, is_dry_run, checks_network, has_token, recovers;
    bool says_usage, writes_report;
    bool starts_at_once;                   /* an option gives the environment, or no command will */
    bool wants_dashboard, shuns_dashboard; /* with neither, it depends on the head */
    int64_t time_left_ms;                  /* or 0, with no time limit */

    int64_t scale_limit, shrink_after_ms;
    const char *pool_job_name, *pool_output; /* of the jobs that pools submit */

    int64_t requeue_ms;           /* or 0 */
    const char *requeue_obstacle; /* why this run cannot be requeued, or NULL */
};

struct resources {
    int64_t cpus, gpus, memory, object_store;
};

/* Of the nodes that are alive and have reported. */
struct totals {
    struct resources sum;
    int64_t nodes, fewest_gpus;
};

struct failure {
    char *text;
    bool is_for_good, is_by_slurm, is_from_slowness, has_exposed_token;
    enum node_state state; /* in which it happened */
    int attempt;           /* of the cluster's, at starting Ray */
    bool awaits_slurm;     /* which may know its cause */
};

struct software {
    char *ray, *python, *executable;
};

struct node {
    size_t id;
    struct allocation *allocation;
    uint32_t job;
    char *name;
    enum node_state state;
    int64_t deadline;                 /* for what its state waits for */
    int64_t identify_deadline;        /* while it has an IDENTIFY */
    int64_t running_since;            /* the serial of the last ASK before it ran */
    int64_t left_gcs_at;              /* when that was first seen, while it drained */
    int64_t asked_at[QUESTION_COUNT]; /* while it owes the answer */
    struct resources has;
    struct software software;
    struct failure failure;
    char *probe_error;
    int restarts;
    enum drain_reason drain;
    int64_t drain_deadline;
    int64_t needed_at; /* when it last refused to leave, though Ray calls it idle */
    struct node_use use;
    int64_t use_serial; /* of the LOAD that gave it */
    enum driver_state drivers;
    int64_t
        signal_listing; /* the first that can explain Slurm's SIGTERM, if Ray has outlived one */
    bool had_client;    /* at that moment */
    bool has_agent, is_cut_off, has_reported, has_arrivals;
    bool is_slow; /* its Python is, so Ray's agents need more time */
};

/* The nodes that came together: the cluster's own, or a joined job's. */
struct allocation {
    size_t id;
    uint32_t job; /* of its first node */
    enum allocation_state state;
    struct offer offer;
    struct strv texts;       /* those of its offer */
    size_t first_node, size; /* its nodes' ids follow each other */
    size_t count[NODE_STATE_COUNT], cut_off;
    int64_t joined_at;
    int64_t end;           /* when Slurm will end its job, or 0 */
    char *failure;         /* that made it leave */
    struct strv warnings;  /* those that it has been given */
    struct node **by_name; /* its nodes, sorted, from when all are added until it is gone */
    bool has_peer, wants_to_leave, keeps_logs, has_kept_logs, is_released;
    bool is_of_pool, is_preempted, has_met_its_end;
    bool was_signalled, had_client; /* by Slurm, on any of its nodes; and at that moment */
};

struct request {
    size_t id;
    enum message_type type;
    char *objection;     /* to a SCALE, a DRAIN or a GET_STACKS */
    int64_t load_serial; /* of the LOAD that shows that Ray knows of a SCALE */
    struct poll polls[2];
    bool at_once, is_outside, is_for_exec;
    bool is_answered; /* that of a `sray exec` then stays until its command ends */
};

/* Asking the head for Ray's own view. */
struct monitor {
    int64_t serial, next_at, deadline;
    int64_t silent_since; /* the GCS, or the head's agent */
    int64_t idle_since, asked_at;
    int64_t jobs_serial, jobs_heard_at; /* the first ASK since the command ended; the last answer */
    struct strv awaited_jobs;
    bool have_jobs_ended;
};

struct recovery {
    int restarts, awaited;
    int64_t deadline;
};

struct core {
    struct config config;
    struct run_time time;
    struct actions *out; /* during a step */
    const char *broken;  /* a transition that no table has */

    enum cluster_state state;
    struct command command;
    struct monitor monitor;
    struct recovery recovery;
    struct listing listing;
    struct load load;
    struct scaling scaling;
    struct requeue requeue;
    struct reporting reporting;
    struct last_stacks last_stacks;

    struct node **nodes;             /* by id, which is never used again; the head is 0 */
    struct allocation **allocations; /* likewise; the cluster's own is 0 */
    struct request *requests;
    size_t node_count, allocation_count, request_count;
    size_t count[NODE_STATE_COUNT];
    struct totals totals;
    int64_t nodes_deadline, drain_deadline; /* none of theirs is sooner */
    bool must_recount, must_advance_nodes;

    /* Forming */
    int64_t networks_left, head_memory, progress_at, check_deadline;
    bool is_choosing_network, has_passed_check;

    /* Starting Ray */
    enum env_source wanted_env;
    size_t wanted_by;
    int64_t first_client_pid, start_began, start_ms, services_deadline;
    int attempt;
    char *start_failure;
    bool is_first_client_driver, can_retry_start, has_gcs, has_services, expects_outsider;
    bool has_been_ready;
    enum dashboard_state dashboard;
    struct strv driver_steps; /* STEP=RANK, of the first driver in each */

    /* Waiting for agents and for Slurm */
    int64_t requests_deadline, slurm_deadline;
    uint32_t slurm_job; /* the one that Slurm has been asked about */

    /* Ending */
    bool is_ending, is_shutting_down, has_failed;
};

/* A core starts as (struct core){.config = ...}, and its first event is its own JOIN_ASKED. */
void core_step(struct core *core, const struct event *event, struct actions *out);

/* When it next wants a TICK. */
int64_t core_deadline(const struct core *core);

/* A broken invariant, or NULL. */
const char *core_check(const struct core *core);

/* The living node of that name, or NULL. */
struct node *core_find_node(const struct core *core, uint32_t job, const char *name);

struct pool *core_find_pool(const struct core *core, const char *name);
bool pool_job_is_draining(const struct core *core, const struct pool_job *job);

/* Whether a node gets that question at all, and whether its answer is overdue. */
bool node_can_answer(const struct core *core, const struct node *node, enum question question);
bool node_is_silent(const struct core *core, const struct node *node, enum question question);

/* As `sray status` shows them. */
const char *node_state_name(const struct node *node);
const char *drain_reason_text(enum drain_reason reason);

void core_clear(struct core *core);

static inline bool core_is_serving(const struct core *core)
{
    return core->state == CLUSTER_READY || core->state == CLUSTER_AWAITING_JOBS;
}

/* Its maximum, or the site's if that is lower. */
static inline int64_t pool_most_jobs(const struct core *core, const struct pool *pool)
{
    return pool->max < core->config.scale_limit ? pool->max : core->config.scale_limit;
}

#define for_each_pool_job(job, core)                                                               \
    for (struct pool_job *job = (core)->scaling.jobs; /* NOLINT(bugprone-macro-parentheses) */     \
         (job) && (job) < (core)->scaling.jobs + (core)->scaling.job_count; (job)++)

static inline bool node_is_alive(const struct node *node)
{
    return node->state < NODE_STOPPING;
}

#endif
