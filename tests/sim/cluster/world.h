/*
 * libcluster's scheduler among a simulated program, workers, stores and Ray. A seed decides the
 * cluster, the graph of tasks, every delay and every fault.
 *
 * A value is a token, which says which run of which task made it. A store's memory keeps tokens,
 * and loses those that are written over. So a result that was freed too soon, mixed up or made
 * twice shows as a wrong token.
 */
#ifndef SIM_CLUSTER_WORLD_H
#define SIM_CLUSTER_WORLD_H

#include "cluster/sched/sched.h"
#include "util/queue.h"

#include <stdio.h>

enum {
    MOST_NODES = 6,
    MOST_INPUTS = 4,
    MOST_OUTPUTS = 3,
    MOST_CHILDREN = 2,
    MOST_PLANS = 16384
};

/* The registered functions, in the order of their indices. */
enum sim_function {
    TINY,
    SHORT,
    SHORT_LARGE,
    LONG,
    PARENT,
    CONSTRUCTOR,
    METHOD,
    FUNCTIONS
};

enum weather {
    CALM,  /* no fault: every task succeeds unless it was meant not to */
    ROUGH, /* crashes, drains, firewalls and one lost node: no result is lost */
    HARSH  /* anything: tasks may fail, but nothing hangs, leaks or is wrong */
};

/* One of a task's results. */
struct source {
    struct plan *plan;
    size_t output;
};

/* What a task is to do. Its argument is its index. */
struct plan {
    size_t index;
    struct call call;
    int64_t duration;
    uint64_t sizes[MOST_OUTPUTS];
    struct source inputs[MOST_INPUTS];
    size_t input_count;
    unsigned levels; /* of children below it */
    bool forwards, fails;
    bool abandons;             /* it makes an actor, and dies */
    bool may_fail, is_checked; /* the second, once the first also covers its inputs */

    unsigned starts;
    bool has_finished;              /* as the program has been told */
    struct run_record *runs, *seen; /* the second is the one whose results have been seen */
};

/* One run of a task. A pure task's second run with the same inputs is the same run. */
struct run_record {
    struct run_record *next;
    uint64_t number;
    uint64_t inputs[MOST_INPUTS];
    struct plan *result_of;
};

struct connection {
    struct sim_node *node;
    struct worker *worker; /* one of these two */
    struct store *store;
    struct peer *peer;
    size_t number;         /* for the trace */
    int64_t busy_until[2]; /* toward the driver, and from it */
    bool is_cut;           /* nothing more gets through */
    bool is_closed;        /* and the driver knows */
};

struct sim_lease {
    struct sim_lease *next;
    uint64_t id;
    char pinned[NAME_SIZE], best[NAME_SIZE];
    int64_t cpus;
    unsigned width, living;
    struct sim_node *node;
    bool is_lent, is_released, is_over;
};

struct sim_node {
    char name[NAME_SIZE];
    int cpus;
    int64_t free_units;
    uint64_t store_size, disk_left;
    bool is_dead, is_listed, is_draining, is_firewalled;
};

struct sim_world {
    uint64_t random, steps;
    int64_t now, tick_at;
    long unfinished; /* as the observations have it */
    uint64_t orphans_made;
    FILE *trace;
    const char *broken;
    enum weather weather;
    bool on_ray, can_shrink, is_in_core, is_short_of_memory;
    unsigned allocation_odds; /* one in so many of the core's allocations fails, unless 0 */
    unsigned faults_left;
    uint64_t next_fault; /* a step */
    bool has_lost_a_node;

    struct sched *sched;
    struct sim_node nodes[MOST_NODES]; /* the first is the driver's */
    size_t node_count;
    struct sim_lease *leases;
    struct worker *workers;
    struct store *stores;
    int64_t activity[ACTIVITY_COUNTS];
    size_t connections;
    struct python_state *python;

    struct plan *plans[MOST_PLANS];
    size_t plan_count;
    uint64_t last_run;
};

extern struct sim_world world;

/* world.c */
void run_seed(uint64_t seed, FILE *trace);
uint64_t draw(uint64_t below);
int64_t draw_ns(int64_t most);
#define require(condition, what) ((condition) ? (void)0 : report(what))
void report(const char *broken);
void note(const char *format, ...) PRINTF_LIKE(1);
/* Zeroed memory that lasts until the seed ends. */
void *keep(size_t size);
void after(int64_t delay, void (*happen)(void *subject), void *subject);
int raise_event(struct event *event);

/* network.c. A frame's body and payload are copied or held. */
extern const struct effects effects;
void tell_driver(struct connection *connection, enum frame_kind kind, const void *body, size_t size,
                 struct blob *payload);
/* The driver hears of its end after `delay`, and after whatever is on its way unless it is cut. */
void close_after(struct connection *connection, int64_t delay);

/* values.c */
struct plan *plan_new(enum call_kind kind, enum sim_function function);
struct blob *plan_argument(const struct plan *plan);
struct plan *plan_of(const struct blob *argument);
struct run_record *record_run(struct plan *plan, const uint64_t *inputs);
uint64_t token_of(const struct run_record *run, size_t output);
struct blob *token_blob(uint64_t token, uint64_t size);
uint64_t token_in(const struct blob *blob);
void check_input(struct source source, uint64_t token);
/* Checks a result that the program or a parent has read, and all that it was made from. */
void see(struct source source, uint64_t token);

/* ray.c */
void ray_order(const struct order *order);
void ray_announce_nodes(void *unused);
void ray_worker_ended(struct sim_lease *lease);
void ray_lose_node(struct sim_node *node);
void ray_drain_node(struct sim_node *node);
void ray_fail(void *unused);
struct sim_node *node_named(const char *name);

/* stores.c */
void store_order(const struct order *order);
void store_receive(struct store *store, const struct frame *frame);
uint64_t store_id(const struct store *store);
void store_end(struct store *store);
void stores_end_on(const struct sim_node *node);
/* Each returns false if the place's store has gone. What nobody wrote reads as 0. */
bool memory_read(const struct place *place, uint64_t *token);
bool memory_write(const struct place *place, uint64_t token);
void store_say_copied(uint64_t store, uint64_t object, int code);
size_t stores_running_on(const struct sim_node *node);
size_t segments_held(void);

/* python.c */
void python_order(const struct order *order);
size_t python_objects_held(void);
bool python_uses(const struct sim_node *node);

/* workers.c */
void worker_start(struct sim_lease *lease);
void worker_receive(struct worker *worker, const struct frame *frame);
/* With `reports`, its monitor tells the driver. */
void worker_end(struct worker *worker, bool reports);
void worker_end_any(bool reports);
void workers_end_on(const struct sim_node *node);

/* program.c */
void program_start(void);
void program_future_finished(const cluster_future_t *future);
bool program_is_done(void);

/* faults.c */
void faults_start(void);
void faults_step(void);

#endif
