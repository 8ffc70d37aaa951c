/* A simulated world around the real cores: Slurm, links, agents, Ray and users. Nothing here reads
 * a clock or a file, so a seed fixes the whole run. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <stdio.h>

#include "core/agent.h"
#include "core/core.h"
#include "core/joined_job.h"

#define SECONDS(count) (INT64_C(1000) * (count))
#define FOREVER SECONDS(1000000)

enum {
    OWN_JOB_ID = 100,
    JOBS_MAX = 26,
    JOINS_MAX = 4,        /* by hand */
    USERS_MAX = 32,       /* of clients, and of requests */
    COMMAND_FAILURE = 3,  /* the status of a command that fails by itself */
    RAY_PATIENCE_S = 66,  /* for a silent raylet */
    LINK_PATIENCE_S = 75, /* for a cut */
};

/* What it has scheduled waits while it is frozen, and is dropped when it is killed. */
struct process {
    int64_t frozen_until;
    unsigned kills;
    bool is_dead;
};

/* One end of a link. `on_close` gets the reason, or NULL if the other end hung up. */
struct socket {
    struct process *process;
    void *owner;
    void (*on_message)(void *owner, const struct message *message);
    void (*on_close)(void *owner, const char *why);
    void (*on_cut)(void *owner, const char *why); /* optional; NULL means that it is back */

    struct socket *peer;
    struct packet *first, *last; /* on their way here */
    size_t held;                 /* of those, by a cut */
    bool is_open, is_cut, is_congested;
};

/* What is wrong with a node, and shows when it gets that far. */
/* clang-format off */
#define DEFECTS(X)                                                                                 \
    X(CALLS_LATE) X(NEVER_CALLS) X(STEP_FAILS) X(SURVEY_FAILS) X(LACKS_FIRST_NETWORK)              \
    X(LACKS_NETWORK) X(LACKS_RAY) X(HAS_OTHER_RAY) X(IS_SLOW) X(START_HANGS) X(EXPOSES_TOKEN)      \
    X(SERVICES_HANG) X(LOGS_FAIL) X(LACKS_TOKENS) X(LACKS_DASHBOARD) X(WARNS)
#define DEFECT_ENUMERATOR(name) name,
enum defect { DEFECTS(DEFECT_ENUMERATOR) DEFECT_COUNT };
/* clang-format on */

/* A node with its agent and its Ray. */
struct machine {
    struct job *job;
    char name[16], *names[1]; /* and a list of it */
    struct resources has;
    bool has_defect[DEFECT_COUNT];
    int raylet_kills;
    int mishaps; /* sray must ride out one; see faults.c */
    bool is_taken_by_slurm, is_only_taken;

    struct process agent, ray;
    struct socket socket, server_socket;
    enum agent_state state;
    struct message last_words;  /* of its Ray */
    struct message question;    /* the last ASK */
    struct message drain_order; /* that came while it was frozen */
    bool is_patient, has_raylet, is_dead_to_gcs;
    bool is_draining, keeps_raylet, has_driver;
    int64_t more_exit_ms; /* that its raylet takes to exit, after it has left the GCS */
    int64_t busy_until;   /* with tasks, or with objects that it alone has */

    struct node *node; /* the core's, once it has been added */
    struct {           /* what has passed between it and the core; see checks.c */
        bool called, reported, launched, tokens, gcs_up, started, has_served, halting;
        bool cut_off, stopped, closed, lost;
        bool may_drain, has_departed;
        int64_t drained_at, deadline, stacks_at;
        int restarts, drain_orders, questions[QUESTION_COUNT];
    } seen;
};

enum pool_kind {
    POOL_CPU,
    POOL_GPU,
    POOL_WIDE,
    POOL_KINDS
};

struct sim_pool {
    const char *name;
    size_t nodes; /* in each job */
    struct resources has;
};

/* The user's choices for one job. */
struct options {
    size_t nodes, minimum;
    int start_timeout_s, idle_timeout_s;
    bool has_command, is_interactive, ignores_sigterm, keeps_logs;
    bool outlives_sigterm, handles_warning; /* its Ray, and its driver */
    int time_limit_s;
    bool starts_ray, offers_head; /* only for one that joins */
};

/* A Slurm job with its leader: the supervisor for the first, and a joined job's for the others. */
struct job {
    uint32_t id;
    struct options options;
    struct machine *machines;
    struct process leader, command;
    struct actions actions;
    size_t actions_checked;
    int64_t tick_at, ticked_at;
    int ticks_at_once;

    struct joined_job core;
    struct socket socket, server_socket;
    size_t allocation_id; /* once it has asked */

    const struct sim_pool *pool; /* that submitted it */
    int64_t deadline;            /* sbatch's */
    int64_t end, joined_at;      /* its time limit */
    bool is_pending;             /* it counts as having exited until it starts */
    bool is_too_late, is_named_to_cancel, may_be_released;
    bool is_held, is_at_next_line; /* its script */

    int64_t grace_end; /* if it is being preempted */
    bool has_asked_grace;
    bool lacked_ray; /* a client ran when its core heard that Slurm had ended Ray */

    int64_t command_status; /* if it ended by itself */
    int64_t status;         /* the leader's */
    bool command_runs, has_run_command, was_cut_short, was_signalled, is_exiting, has_exited;
    bool has_asked, is_cancelled, may_fail, may_leave, is_forgotten;
};

struct client {
    struct machine *machine;
    bool is_driver, has_error, is_identified, is_done;
};

struct caller {
    struct message request;
    int64_t asked_at; /* in the core's time */
    bool has_asked, is_answered, runs_command, has_hung_up, found_ready;
};

enum proxy {
    PROXY_CLOSED,
    PROXY_HOLDS_ALL,
    PROXY_ADMITS_DRIVERS,
    PROXY_ADMITS_ALL
};

struct slurm {
    bool is_slow, has_long_queue, jobs_fail;
    int64_t absent_until, full_until, refuses_until, pool_time_limit;
    int64_t making_time; /* if set, each sbatch times out, and its job is made so much later */

    const struct sim_pool *submitted_for; /* these are of the last of each command */
    int64_t deadline, submission, listed_count, listed_at;
    struct listed_job listed[JOBS_MAX];
    bool is_making_job, cancels_all, is_requeued;
};

struct sim_load {
    int64_t tasks, gpus, until;
};

struct seen_pool {
    int64_t min, max, needed_at;
};

struct world {
    uint64_t random;
    int64_t now;       /* the time for which the world has run */
    int64_t suspended; /* and that for which it has not, which the cores' clock counts too */
    FILE *trace;       /* or NULL */
    char *broken;      /* the first invariant that was */
    uint64_t steps;

    struct core core;
    struct job jobs[JOBS_MAX];
    struct client clients[USERS_MAX];
    struct caller callers[USERS_MAX];
    size_t job_count, join_count, client_count, caller_count;

    enum proxy proxy;
    int networks_tried;
    bool check_fails, is_slurm_down, is_disk_full, does_disk_hang;

    struct slurm slurm;
    struct sim_load load;
    int64_t load_serial;

    struct process gcs;
    int64_t work_from, work_until, submitted_until;
    bool submitted_job_fails, has_dashboard_died, cannot_tell_work;

    struct { /* what checks.c remembers */
        int64_t idle_since, asked_at;
        bool faults, check, ready, ending, idle, stop_request;
        bool fatal_loss, exposed_token, wait_for_job, may_retry;
        size_t own_losses;
        struct seen_pool pools[POOL_KINDS];
        int64_t changed_at, listed_at, listed_before;
        bool listing_failed, warned, warned_driver, ended_for_requeue, stopped_before_requeue;
        int recoveries;
        int64_t stopped_at;
        enum outcome written_outcome;
        bool usage, is_writing, has_written_end, gave_up_report;
    } seen;
};

extern struct world world;
#define OWN_JOB (&world.jobs[0])
#define HEAD (&OWN_JOB->machines[0])

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare `item` */
#define FOR_EACH(type, item, array, count)                                                         \
    for (struct type *item = (array); item < (array) + (count); item++)
#define for_each_job(item) FOR_EACH(job, item, world.jobs, world.job_count)
#define for_each_client(item) FOR_EACH(client, item, world.clients, world.client_count)
#define for_each_caller(item) FOR_EACH(caller, item, world.callers, world.caller_count)
#define for_each_machine(item, of) FOR_EACH(machine, item, (of)->machines, (of)->options.nodes)
/* NOLINTEND(bugprone-macro-parentheses) */

/* schedule.c: chance and time. `process` may be NULL. */
typedef void callback(void *context);
int64_t draw(int64_t low, int64_t high);
int64_t draw_delay(int64_t longest);
bool one_in(int64_t count);
void after(int64_t delay, struct process *process, callback *call, void *context);
bool run_next(int64_t latest);
void schedule_clear(void);
void process_kill(struct process *process);
void process_freeze(struct process *process, int64_t duration);
bool process_runs(const struct process *process);

/* links.c */
void link_open(struct socket *caller, struct socket *server);
void link_send(struct socket *socket, struct message message);
void link_close(struct socket *socket);
void link_cut(struct socket *server, int64_t duration);
void link_drop_packets(struct socket *socket);

/* leaders.c: what both kinds of leader do around their core. */
void world_start(const struct options *options, struct config config);
void world_clear(void);
struct job *job_add(const struct options *options);
void leader_step(struct job *job, struct event event);
void command_end(struct job *job, int64_t status);
void command_go_on(struct job *job); /* its driver has returned */

/* supervisor.c and joined_jobs.c: the rest of each. */
void supervisor_take_offer(struct job *job);
void supervisor_take_call(struct machine *machine);
void supervisor_step(struct event event);
void supervisor_carry_out(const struct action *action);
struct machine *machine_of(size_t node_id);
struct job *job_of(size_t allocation_id);
struct job *joined_job_start(const struct options *options);
void joined_job_run(struct job *job);
void joined_job_carry_out(struct job *job, const struct action *action);

/* slurm.c */
bool slurm_has(const struct job *job);
void slurm_set_time_limit(struct job *job, int64_t limit);
void slurm_carry_out(const struct action *action);

/* load.c */
extern const struct sim_pool sim_pools[POOL_KINDS];
const struct sim_pool *sim_pool_named(const char *name);
void load_scale(enum pool_kind kind, int64_t min, int64_t max, int64_t idle_ms);
void load_add(int64_t tasks, int64_t gpus, int64_t duration);
int64_t load_waiting(void);
bool load_is_on(const struct machine *machine);
void load_report(void *head);
int64_t load_row_gpus(const char *row);
void load_drain(struct machine *machine, const struct message *order);

/* agents.c and ray.c */
void agents_start(struct job *job);
void agent_take(struct machine *machine, enum agent_input input);
void agent_kill(struct machine *machine);
void ray_launch(struct machine *machine);
void ray_on_order(struct machine *machine, const struct message *order);
void ray_crash(struct machine *machine, struct message failure);
void ray_lose_daemon(const char *name);
void ray_end(struct machine *machine);
void ray_lose_touch(struct machine *machine, int64_t duration);

/* users.c: clients and subcommands. */
void client_start(struct machine *machine, bool is_driver, bool has_error);
void clients_identify(struct machine *machine);
void clients_dismiss(struct machine *machine, int64_t pid);
void clients_admit(void);
bool clients_any_runs(const struct machine *machine);
void caller_start(struct message request, bool is_impatient);
void caller_on_answer(struct caller *caller, const struct message *answer);
void work_for(int64_t duration);

/* faults.c */
void fault_defect(struct machine *machine, enum defect defect);
void fault_kill_agent(struct machine *machine);
void fault_kill_raylet(struct machine *machine);
void fault_kill_daemon(const char *name);
void fault_preempt(struct machine *machine);
void fault_preempt_job(struct job *job, int64_t grace);
void fault_freeze_node(struct machine *machine, int64_t duration);
void fault_cut(struct machine *machine, int64_t duration);
void fault_congest(struct machine *machine);
void fault_freeze_gcs(int64_t duration);
void fault_freeze_ray(struct machine *machine, int64_t duration);
void fault_shrink(struct job *job, size_t nodes);
void fault_cancel(struct job *job);
void fault_kill_leader(struct job *job);
void fault_cut_leader(struct job *job, int64_t duration);
void fault_suspend_job(struct job *job, int64_t duration);
void fault_of_cluster(const char *what, bool may_fail);
void suspend_all(int64_t duration);

/* checks.c, progress.c and exit_status.c: the world's invariants. */
void require(bool holds, const char *invariant);
void check_event(const struct event *event);
void check_action(struct job *job, const struct action *action);
void check_state(void);
bool is_harmed(const struct machine *machine);
const char *what_is_awaited(void);
const char *what_runs_on_nodes(void);
const char *what_is_left(const struct job *job);
const char *what_outlives_the_end(void);
void check_exit_status(const struct job *job, int64_t status);

/* elastic_checks.c: the same for pools, drains and requeues. */
void elastic_check_event(const struct event *event);
void elastic_check_action(const struct action *action);
void check_time_limit(const struct job *job);
const char *what_is_left_in_slurm(void);
const char *what_pools_await(void);

/* reporting_checks.c: the same for the questions to nodes, the report and the last stacks. */
void reporting_check_event(const struct event *event);
void reporting_check_action(const struct action *action);

/* trace.c */
void trace(const char *pattern, ...) PRINTF_LIKE(1);
void trace_event(const struct job *job, const struct event *event);
void trace_action(const struct job *job, const struct action *action);

/* incidents.c: what a seed picks from. The table ends with a weight of 0. */
struct incident {
    void (*happen)(struct machine *machine);
    int weight;
    bool is_fault;
};
extern const struct incident incidents[];
struct options draw_options(size_t nodes);

/* seeds.c: one whole run. The caller reads world.broken, and then clears the world. */
void run_seed(uint64_t seed, FILE *trace_file);

#endif
