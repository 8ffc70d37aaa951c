/*
 * libcluster: tasks, actors and objects for C programs, scheduled by Ray. See libcluster(7).
 *
 * Errors     A call that returns int gives 0 or a negative CLUSTER_E* code, and one that returns
 *            a pointer gives NULL on failure. cluster_last_error() then says why. On failure an
 *            output pointer holds NULL.
 * Ownership  What you pass in is copied before the call returns, unless its comment says otherwise.
 *            What you get back belongs to the object it came from.
 * Buffers    Arguments, inputs and results are aligned to CLUSTER_ALIGNMENT bytes, are never
 *            NULL, even when empty, and hold at most CLUSTER_MAX_SIZE bytes. In cluster_map(),
 *            items and results are aligned as in an array.
 * Threads    Every call is thread-safe, except that a cluster_opts_t, cluster_config_t or
 *            cluster_task_t is changed by one thread at a time, and that nothing may use a
 *            handle during or after the call that frees it.
 * Fork       The child of a fork() cannot use its parent's cluster: calls give CLUSTER_ESTATE,
 *            and cluster_release() does nothing. The parent is unaffected.
 * Driver     In the driver the library never exits or handles a signal, and prints only if
 *            CLUSTER_PROGRESS or CLUSTER_TRACE is set.
 */
#ifndef CLUSTER_H
#define CLUSTER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLUSTER_ALIGNMENT 16
#define CLUSTER_MAX_SIZE (UINT64_C(1) << 36) /* 64 GiB */
#define CLUSTER_MAX_NAME 127                 /* bytes in a function, node or resource name */
#define CLUSTER_MAX_INPUTS 1048576
#define CLUSTER_MAX_OUTPUTS 1048576
#define CLUSTER_FOREVER (-1.0) /* as a time-out */

enum {
    CLUSTER_EINVAL = -1,      /* a bad argument */
    CLUSTER_ENOMEM = -2,      /* out of memory */
    CLUSTER_ENOENT = -3,      /* no such function, method or actor */
    CLUSTER_EEXIST = -4,      /* the name is registered already */
    CLUSTER_ETOOBIG = -5,     /* past one of the limits above */
    CLUSTER_ESTATE = -6,      /* the call is not allowed here or now */
    CLUSTER_ETIMEDOUT = -7,   /* the time-out passed; the work goes on */
    CLUSTER_ECANCELED = -8,   /* cancelled, or still unfinished at cluster_finalize() */
    CLUSTER_ETASK = -9,       /* the task returned an error, or ended with an exception */
    CLUSTER_ECRASHED = -10,   /* the task's worker died, or its node was lost */
    CLUSTER_EINPUT = -11,     /* one of the task's inputs failed */
    CLUSTER_ERESOURCES = -12, /* no node can meet the request */
    CLUSTER_EACTOR = -13,     /* the actor is dead */
    CLUSTER_EWORKER = -14,    /* workers cannot start, or are another build */
    CLUSTER_ECLUSTER = -15,   /* there is no Ray cluster, or it has gone */
    CLUSTER_ESYSTEM = -16,    /* a system call failed */
    CLUSTER_EEXPIRED = -17    /* the task ran past cluster_opts_timeout(), and was killed */
};

typedef struct cluster cluster_t;
typedef struct cluster_config cluster_config_t;
typedef struct cluster_future cluster_future_t;
typedef struct cluster_nodes cluster_nodes_t;
typedef struct cluster_opts cluster_opts_t;
typedef struct cluster_queue cluster_queue_t;
typedef struct cluster_task cluster_task_t;

/* A plain value, never 0. Put it in a task's argument to let that task call the actor. */
typedef uint64_t cluster_actor_t;

/* Returns 0, or any other value to fail the task. `task` and `arg` last until it returns. */
typedef int (*cluster_fn)(cluster_task_t *task, const void *arg, size_t size);

/* ---- Starting and stopping: cluster_init(3) ---- */

/* Names a function. Register everything before cluster_serve(), the same way on every run. */
int cluster_register(const char *name, cluster_fn fn, void *user);

/*
 * A worker is this program, run again with the same arguments. This call returns in the driver,
 * and never in a worker, so what comes before it runs in both. cluster_init() calls it.
 */
void cluster_serve(void);

/* Joins the Ray cluster at RAY_ADDRESS or, with none, uses this machine. `config` may be NULL. */
int cluster_init(const cluster_config_t *config, cluster_t **cluster);

/*
 * Cancels what is unfinished, fetches the unreleased results, ends the actors and workers, and
 * frees `cluster`. Futures must still be released. They stay readable, except for objects that have
 * not been read yet. Accepts NULL. Only the driver may call it.
 */
int cluster_finalize(cluster_t *cluster);

cluster_config_t *cluster_config_new(void);
void cluster_config_free(cluster_config_t *config); /* accepts NULL */
/* Nonzero: use local workers, even where there is a cluster. */
int cluster_config_local(cluster_config_t *config, int local);
/* What this machine offers to local workers: "CPU", "GPU", "memory" or a name of your own. */
int cluster_config_resource(cluster_config_t *config, const char *name, double amount);
/* Zero: do not bind workers to cores. */
int cluster_config_bind(cluster_config_t *config, int bind);
/*
 * For a library in a host such as Python. Workers load only the shared object that holds `entry`,
 * and call it to register the functions, in place of running the whole program again.
 */
int cluster_config_worker_entry(cluster_config_t *config, int (*entry)(void));

/* ---- Tasks: cluster_submit(3) ---- */

/* Queues a call of `name`, without waiting. `opts` may be NULL. Release the future. */
int cluster_submit(cluster_t *cluster, const char *name, const void *arg, size_t size,
                   const cluster_opts_t *opts, cluster_future_t **future);

/* Runs a program as a task, with no shell. `argv` ends in NULL. The result is its stdout. */
int cluster_exec(cluster_t *cluster, const char *const argv[], const cluster_opts_t *opts,
                 cluster_future_t **future);

/* ---- Maps: cluster_map(3) ---- */

/*
 * Calls `name` on each of `count` items, in batches, and waits. Each call must give a result of
 * `result_size` bytes, which lands at the item's index in `results` (NULL if that size is 0).
 * The first failure cancels the rest, and leaves `results` partly filled.
 */
int cluster_map(cluster_t *cluster, const char *name, const void *items, size_t count,
                size_t item_size, void *results, size_t result_size, const cluster_opts_t *opts);

/* A map goes on past failures, and stores each item's code in this array, which is not copied. */
int cluster_opts_statuses(cluster_opts_t *opts, int *statuses);
/* A map records its finished items in this file, and a later run skips them. NULL: no file. */
int cluster_opts_journal(cluster_opts_t *opts, const char *path);

/* ---- Futures: cluster_get(3) ---- */

/*
 * Waits for the result, or returns the task's error. The data is valid until the future is
 * released, and is followed by a NUL that `size` does not count. `data` and `size` may be NULL.
 * A large result leaves the node that made it only if `data` is given.
 */
int cluster_get(cluster_future_t *future, const void **data, size_t *size);
int cluster_get_timed(cluster_future_t *future, double seconds, const void **data, size_t *size);

/*
 * Waits until `needed` of `count` distinct futures have succeeded or failed. Then it moves the
 * finished ones to the front of the array and stores their number, even if the time has run out.
 * If `finished` is NULL, it may move only `needed` of them; cluster_get(3) says when.
 */
int cluster_wait(cluster_future_t **futures, size_t count, size_t needed, double seconds,
                 size_t *finished);

/* A future for one result of a task that has several, without waiting. Release it too. */
int cluster_output(cluster_future_t *future, size_t index, cluster_future_t **output);

/* Fails an unfinished future with CLUSTER_ECANCELED. A running task's worker is killed. */
int cluster_cancel(cluster_future_t *future);

/* Frees the future and its result. An unfinished task still runs. Accepts NULL; keeps errno. */
void cluster_release(cluster_future_t *future);

/* ---- Futures in the order in which they finish: cluster_queue(3) ---- */

int cluster_queue_new(cluster_t *cluster, cluster_queue_t **queue);
/* The caller still releases the future, which also takes it out of the queue. */
int cluster_queue_add(cluster_queue_t *queue, cluster_future_t *future, void *tag);
/*
 * Waits for a future to finish, and takes it out of the queue. `tag` may be NULL. With no time-out,
 * an empty queue gives CLUSTER_ENOENT.
 */
int cluster_queue_next(cluster_queue_t *queue, double seconds, cluster_future_t **future,
                       void **tag);
/* A descriptor that is readable while a finished future waits, or an error code. Only poll it. */
int cluster_queue_fd(cluster_queue_t *queue);
void cluster_queue_free(cluster_queue_t *queue); /* accepts NULL */

/* ---- Inside a task: cluster_task(3) ---- */

int cluster_set_result(cluster_task_t *task, const void *data, size_t size);
/* A result of `size` bytes for the task to fill, which saves a copy. The library frees it. */
void *cluster_result_buffer(cluster_task_t *task, size_t size);
/* The same for one of several results. The result of index 0 is the one above. */
void *cluster_output_buffer(cluster_task_t *task, size_t index, size_t size);
/*
 * The task's result, or failure, will be that of a future that it made. So it can return at once,
 * and holds no process meanwhile. The caller still releases the future.
 */
int cluster_set_result_future(cluster_task_t *task, cluster_future_t *future);
/* Fails the task, whatever it returns, with no retry. Returns CLUSTER_ETASK. */
int cluster_fail(cluster_task_t *task, int code, const char *message);

void *cluster_task_user(cluster_task_t *task);
/* For tasks that submit tasks. Do not finalize it. */
cluster_t *cluster_task_cluster(cluster_task_t *task);
const char *cluster_task_node(cluster_task_t *task);
/* The task's GPU mask, such as "0,3", or "" if it has no GPU. */
const char *cluster_task_gpus(cluster_task_t *task);

/* The values given by cluster_opts_inputs(). They are read-only, and last until the task ends. */
size_t cluster_task_inputs(cluster_task_t *task);
int cluster_task_input(cluster_task_t *task, size_t index, const void **data, size_t *size);

/* ---- What a task needs: cluster_opts(3) ---- */

cluster_opts_t *cluster_opts_new(void);
void cluster_opts_free(cluster_opts_t *opts); /* accepts NULL */

/* Amounts go in steps of 0.0001. The default is one CPU and nothing else. */
int cluster_opts_cpus(cluster_opts_t *opts, double cpus);
int cluster_opts_gpus(cluster_opts_t *opts, double gpus); /* whole, or less than one */
int cluster_opts_memory(cluster_opts_t *opts, double bytes);
int cluster_opts_resource(cluster_opts_t *opts, const char *name, double amount);

/* Each of these two undoes the other. With NULL or 0, the task may run on any node. */
int cluster_opts_node(cluster_opts_t *opts, const char *node);
int cluster_opts_spread(cluster_opts_t *opts, int spread);

/* Runs again after a crash or a lost node. The default is 3, and 0 for an actor's methods. */
int cluster_opts_retries(cluster_opts_t *opts, int retries);
/* How often an actor is built again after a crash or a lost node. The default is 0. */
int cluster_opts_restarts(cluster_opts_t *opts, int restarts);

/* A task, or an item of a map, that runs longer is killed and fails with CLUSTER_EEXPIRED. */
int cluster_opts_timeout(cluster_opts_t *opts, double seconds);

/* Nonzero: the task has no side effects, so a lost result is computed again and needs no copy. */
int cluster_opts_pure(cluster_opts_t *opts, int pure);
/* Among ready tasks that ask for the same resources, higher runs first. The default is 0. */
int cluster_opts_priority(cluster_opts_t *opts, int priority);
/* Nonzero: a parent that waits for this task may run it in its own process. */
int cluster_opts_inline(cluster_opts_t *opts, int allowed);
/* How many results the task has. The default is 1. See cluster_output(). */
int cluster_opts_outputs(cluster_opts_t *opts, size_t count);

/*
 * The task starts when these futures have finished, and gets their values. The array is copied.
 * Each future must be unreleased whenever `opts` is used; a submitted task keeps what it needs.
 */
int cluster_opts_inputs(cluster_opts_t *opts, cluster_future_t *const *inputs, size_t count);

/* ---- Objects: cluster_put(3) ---- */

/*
 * Stores data for use as an input of many tasks. It crosses to each node once, and is mapped
 * read-only there. It is freed when it is released and no task needs it.
 */
int cluster_put(cluster_t *cluster, const void *data, size_t size, cluster_future_t **object);

/* ---- Actors: cluster_actor(3) ---- */

/* The constructor calls cluster_set_state(). `destroy` may be NULL. Methods share `user`. */
int cluster_register_actor(const char *type, cluster_fn construct, void (*destroy)(void *state),
                           void *user);
int cluster_register_method(const char *type, const char *method, cluster_fn fn);

int cluster_set_state(cluster_task_t *task, void *state);
void *cluster_task_state(cluster_task_t *task);

/* Does not wait: if the constructor fails, so does each call. The actor holds its resources. */
int cluster_actor_create(cluster_t *cluster, const char *type, const void *arg, size_t size,
                         const cluster_opts_t *opts, cluster_actor_t *actor);
/* Calls run one at a time, in order. cluster_actor(3) says which options count. */
int cluster_actor_call(cluster_t *cluster, cluster_actor_t actor, const char *method,
                       const void *arg, size_t size, const cluster_opts_t *opts,
                       cluster_future_t **future);
/* Waits for the calls made so far, and then for the destructor. */
int cluster_actor_destroy(cluster_t *cluster, cluster_actor_t actor);
/* Ends the actor now, with no destructor. Unfinished calls fail with CLUSTER_EACTOR. */
int cluster_actor_kill(cluster_t *cluster, cluster_actor_t actor);

/* ---- Python: cluster_python(3) ---- */

/*
 * Runs `target`, written "module:function", as an ordinary Ray task. The function gets the
 * argument and then each input: as bytes in the first call, and decoded from JSON in the second.
 * Its result comes back in the same form.
 */
int cluster_python(cluster_t *cluster, const char *target, const void *arg, size_t size,
                   const cluster_opts_t *opts, cluster_future_t **future);
int cluster_python_json(cluster_t *cluster, const char *target, const char *json,
                        const cluster_opts_t *opts, cluster_future_t **future);

/* ---- The cluster's nodes: cluster_nodes(3) ---- */

/* A snapshot of the living nodes, which owns the strings below. */
int cluster_nodes(cluster_t *cluster, cluster_nodes_t **nodes);
void cluster_nodes_free(cluster_nodes_t *nodes); /* accepts NULL */

size_t cluster_nodes_count(const cluster_nodes_t *nodes);
/* NULL past the last node. */
const char *cluster_nodes_name(const cluster_nodes_t *nodes, size_t node);
/* The name of a node's nth resource, or NULL past its last. */
const char *cluster_nodes_resource(const cluster_nodes_t *nodes, size_t node, size_t n);
/* How much the node has in all, used or not; 0 if it has none. */
double cluster_nodes_amount(const cluster_nodes_t *nodes, size_t node, const char *resource);

/* ---- Errors: cluster_error(3) ---- */

/* Why the future failed, and on which node; "" if it has not. Valid until it is released. */
const char *cluster_error(const cluster_future_t *future);
/* After CLUSTER_ETASK, what the task returned or gave to cluster_fail(); otherwise 0. */
int cluster_error_code(const cluster_future_t *future);
/* This thread's last failure, in at most 1023 bytes. The next failure overwrites it. */
const char *cluster_last_error(void);
const char *cluster_strerror(int code);

#ifdef __cplusplus
}
#endif

#endif
