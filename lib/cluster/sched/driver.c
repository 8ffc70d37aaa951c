/* The driver's life, from cluster_init() to cluster_finalize(), and its side of the calls. */
#include "cluster/activity.h"
#include "cluster/api/options.h"
#include "cluster/ray/provider.h"
#include "cluster/sched/peer.h"
#include "cluster/worker/worker.h"

#include "util/clock.h"

#include <stdlib.h>

#define DESTRUCTOR_TIMEOUT_NS (10 * NS_PER_SECOND)

static int submit(cluster_t *cluster, const struct request *request, cluster_future_t **future)
{
    struct task *task;
    int error = task_admit(driver_of(cluster), request, NULL, 0, &task);

    if (!error)
        *future = &task->future;
    driver_flush(driver_of(cluster));
    return error;
}

static void cancel(cluster_future_t *future)
{
    task_cancel(task_of(future));
    driver_flush(driver_of(future->cluster));
}

static void release(cluster_future_t *future)
{
    struct driver *driver = driver_of(future->cluster);

    task_drop(task_of(future));
    driver_flush(driver);
}

static void fetch(cluster_future_t *future)
{
    struct driver *driver = driver_of(future->cluster);
    struct task *object = task_hold(task_of(future));

    future->finished = future->evicted = false;
    object->place = PLACE_HELD;
    if (driver->failed)
        task_finish(object, CLUSTER_ECLUSTER, blob_hold(driver->failure));
    else
        driver->provider->fetch(driver, object);
    driver_flush(driver);
}

static void destroy(cluster_t *cluster)
{
    struct driver *driver = driver_of(cluster);

    table_free(&driver->shapes);
    table_free(&driver->actors);
    table_free(&driver->leases);
    table_free(&driver->awaited);
    blob_drop(driver->nodes);
    outlook_free(&driver->outlook);
    blob_drop(driver->failure);
    blob_free_spare();
    client_destroy(cluster);
    free(driver);
}

static const struct backend backend = {
    .submit = submit, .cancel = cancel, .release = release, .fetch = fetch, .destroy = destroy};

static void announce_start(struct driver *driver)
{
    driver->started = true;
    driver->cluster.wake_waiters = true;
}

void driver_set_nodes(struct driver *driver, struct blob *nodes)
{
    blob_drop(driver->nodes);
    driver->nodes = nodes;
    TAILQ_EACH (pool, pool, &driver->pools, link)
        pool_nodes_changed(pool);
    python_calls_nodes_changed(driver);
    announce_start(driver);
}

static void fail_list(struct task_queue *tasks, int code, struct blob *message)
{
    while (!TAILQ_EMPTY(tasks))
        task_finish(TAILQ_FIRST(tasks), code, blob_hold(message));
}

static void fail_everything(struct driver *driver, int code, struct blob *message)
{
    fail_list(&driver->parked, code, message);
    fail_list(&driver->bridged, code, message);
    TAILQ_EACH (pool, pool, &driver->pools, link) {
        /* From the back, or a failed constructor would give the calls behind it another cause. */
        while (pool->queued)
            task_finish(TAILQ_BACK(task, &pool->queue, link), code, blob_hold(message));
        TAILQ_EACH (lease, lease, &pool->leases, link) {
            TAILQ_EACH (peer, peer, &lease->peers, in_lease) {
                TAILQ_EACH (task, task, &peer->sent, link)
                    task_finish(task, code, blob_hold(message));
            }
        }
    }
    driver_rebalance_by(driver, 0);
}

void driver_fail(struct driver *driver, struct blob *message)
{
    if (driver->failed) {
        blob_drop(message);
        return;
    }
    driver->failed = true;
    driver->failure = message;
    fail_everything(driver, CLUSTER_ECLUSTER, message);
    announce_start(driver);
}

static long job_nodes(void)
{
    const char *text = getenv("SLURM_JOB_NUM_NODES");

    return text ? strtol(text, NULL, 10) : 0;
}

static int open_provider(struct driver *driver, const cluster_config_t *config)
{
    const char *address = getenv("RAY_ADDRESS");

    if (!config->local && address && *address) {
        activity_open(ACTIVITY_OF_DRIVER);
        return ray_open(driver);
    }
    if (!config->local && job_nodes() > 1)
        return fail(CLUSTER_ECLUSTER,
                    "this job has %ld nodes but no Ray cluster; submit it with --ray-cluster",
                    job_nodes());
    return local_open(driver, config);
}

void driver_close(struct driver *driver)
{
    struct blob *message = blob_printf("cancelled by cluster_finalize()");

    driver->cluster.closed = true;
    driver->close_by = clock_ns() + DESTRUCTOR_TIMEOUT_NS;
    fail_everything(driver, CLUSTER_ECANCELED, message);
    blob_drop(message);
    driver_flush(driver);
}

void driver_teardown(struct driver *driver)
{
    pthread_mutex_lock(&driver->cluster.lock);
    driver->cluster.closed = true;
    driver_flush(driver);
    TAILQ_EACH (pool, pool, &driver->pools, link)
        pool_free(pool);
    if (driver->provider)
        driver->provider->close(driver);
    event_loop_close(&driver->transport.loop);
    client_unlock_and_drop(&driver->cluster);
}

int driver_new(struct driver **created)
{
    struct driver *driver = calloc(1, sizeof *driver);

    if (!driver)
        return fail_memory();

    int error = client_init(&driver->cluster, &backend);
    if (error) {
        free(driver);
        return error;
    }
    TAILQ_INIT(&driver->pools);
    TAILQ_INIT(&driver->parked);
    TAILQ_INIT(&driver->bridged);
    TAILQ_INIT(&driver->finished_inputs);
    TAILQ_INIT(&driver->woken_pools);
    TAILQ_INIT(&driver->transport.unflushed);
    *created = driver;
    return 0;
}

static int wait_for_start(struct driver *driver)
{
    pthread_mutex_lock(&driver->cluster.lock);
    while (!driver->started)
        pthread_cond_wait(&driver->cluster.changed, &driver->cluster.lock);

    int error = driver->failed ? fail(CLUSTER_ECLUSTER, "%s", blob_bytes(driver->failure)) : 0;
    pthread_mutex_unlock(&driver->cluster.lock);
    return error;
}

int cluster_init(const cluster_config_t *config, cluster_t **cluster)
{
    static const cluster_config_t defaults;

    cluster_serve();
    if (!cluster)
        return fail_null("cluster");
    *cluster = NULL;
    if (worker_is_serving())
        return fail(CLUSTER_ESTATE,
                    "a task cannot call cluster_init(); use cluster_task_cluster()");
    if (!config)
        config = &defaults;

    struct driver *driver;
    int error = driver_new(&driver);
    if (error)
        return error;
    driver->bind = !config->unbound;
    if ((error = driver_open_loop(driver)) || (error = open_provider(driver, config)) ||
        (error = driver_start_thread(driver)))
        driver_teardown(driver);
    else if ((error = wait_for_start(driver)))
        (void)cluster_finalize(&driver->cluster);
    else
        *cluster = &driver->cluster;
    return error;
}

int cluster_finalize(cluster_t *cluster)
{
    if (!cluster)
        return 0;
    if (cluster->backend != &backend)
        return fail(CLUSTER_ESTATE, "only the driver may call cluster_finalize()");

    struct driver *driver = driver_of(cluster);
    int error = client_lock(cluster);
    if (error)
        return error;
    driver_close(driver);
    client_unlock(cluster);

    pthread_join(driver->thread, NULL);
    driver_teardown(driver);
    return 0;
}
