/*
 * A whole driver, whose workers say anything in any order. The input is a script: each step picks
 * a worker and a frame, or ends that worker. Whatever they said, every future must
 * finish once no more workers can be had.
 */
#include "cluster_fuzz.h"

#include "cluster/registry.h"
#include "cluster/sched/peer.h"
#include "util/io.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    TASKS = 6,
    ROUNDS = 16 /* far more than a pool tries before it fails its queue */
};

struct script {
    const uint8_t *data;
    size_t left;
};

static int workers[WORKERS];

static void acquire(struct driver *driver, struct lease *lease)
{
    int ends[2];

    (void)driver;
    for (size_t i = 0; i < WORKERS; i++) {
        if (workers[i] < 0) {
            require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
            require(peer_open(lease, ends[0], "n1") == 0);
            workers[i] = ends[1];
            return;
        }
    }
}

static void release(struct driver *driver, struct lease *lease)
{
    (void)driver, (void)lease;
}

static void store(struct driver *driver, struct task *object)
{
    (void)driver;
    task_finish(object, CLUSTER_ENOMEM, NULL);
}

static void close_provider(struct driver *driver)
{
    (void)driver;
}

static uint8_t next(struct script *script)
{
    if (script->left == 0)
        return 0;
    script->left--;
    return *script->data++;
}

/* Bodies are well formed, with small numbers in them, until the script spoils a byte. */
static void say(int worker, uint32_t kind, struct script *script)
{
    struct {
        struct frame_header header;
        union {
            uint64_t handle;
            struct ready ready;
            struct outcome outcome;
            struct death death;
            struct {
                struct nested_call nested;
                struct shape shape;
            };
        };
    } frame = {{kind, sizeof frame.handle, 0}, .handle = next(script)};

    if (kind == FRAME_READY) {
        frame.ready = (struct ready){registry_fingerprint(), 0};
        frame.header.body_size = sizeof frame.ready;
    } else if (kind == FRAME_RESULT) {
        frame.outcome = (struct outcome){frame.handle, 0, -(next(script) % 2), 0};
        frame.header.body_size = sizeof frame.outcome;
    } else if (kind == FRAME_DIED) {
        frame.death = (struct death){frame.handle, next(script), 0, 0};
        frame.header.body_size = sizeof frame.death;
    } else if (kind == FRAME_REQUEST) {
        uint8_t call = next(script), rest = next(script);

        frame.nested = (struct nested_call){
            frame.handle,
            {call % 16, call / 16, rest % 2, rest / 2 % 2, rest / 4 % 4 * MAX_FUNCTIONS + 1, 0, 0},
            ""};
        frame.shape = default_shape;
        frame.shape.spread = rest / 16 % 2;
        frame.header.body_size = (uint32_t)(sizeof frame.nested + shape_size(&frame.shape));
    }

    size_t size = sizeof frame.header + frame.header.body_size, spoiled = (size_t)next(script) * 3;
    if (spoiled && spoiled < size)
        ((uint8_t *)&frame)[spoiled - next(script) % 3] = next(script);
    (void)send(worker, &frame, size, MSG_NOSIGNAL);
}

static void run_until_idle(struct driver *driver)
{
    do
        driver_step(driver, 0);
    while (driver->rebalance.deadline == 1);
}

/* Ends every worker, refuses every lease, and skips the pause before the next try. */
static void lose_all_workers(struct driver *driver)
{
    for (size_t i = 0; i < WORKERS; i++)
        close_fd(&workers[i]);
    run_until_idle(driver);
    TAILQ_EACH (pool, pool, &driver->pools, link) {
        TAILQ_EACH (lease, lease, &pool->leases, link)
            lease_fail(lease, "refused");
        if (pool->ask_at) {
            pool->ask_at = 0;
            driver_rebalance_by(driver, 0);
        }
    }
    run_until_idle(driver);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct provider provider = {
        .acquire = acquire, .release = release, .store = store, .close = close_provider};
    static const struct node node = {"n1", {1, {{"CPU", 2L * UNITS}}}};
    struct script script = {data, size};
    cluster_future_t *futures[TASKS];
    struct driver *driver;
    struct blob *nodes;

    register_functions();
    memset(workers, -1, sizeof workers);
    require(driver_new(&driver) == 0 && driver_open_loop(driver) == 0);
    require(blob_from_user(&node, sizeof node, &nodes) == 0);
    driver->provider = &provider;
    driver_set_nodes(driver, nodes);
    for (size_t i = 0; i < TASKS; i++)
        require(cluster_submit(&driver->cluster, "0 task", NULL, 0, NULL, &futures[i]) == 0);

    while (script.left) {
        uint8_t step = next(&script), kind = step / WORKERS;

        run_until_idle(driver);
        if (kind == 0)
            close_fd(&workers[step % WORKERS]);
        else if (kind >= 32)
            require(cluster_cancel(futures[kind % TASKS]) == 0);
        else
            say(workers[step % WORKERS], kind, &script);
    }
    run_until_idle(driver);

    /* Before closing, which cancels whatever is left and so would hide a task that is stuck. */
    for (int round = 0; round < ROUNDS; round++)
        lose_all_workers(driver);
    for (size_t i = 0; i < TASKS; i++)
        require(futures[i]->finished);

    driver_close(driver);
    for (size_t i = 0; i < WORKERS; i++)
        close_fd(&workers[i]);
    while (driver_step(driver, -1))
        continue;
    driver_teardown(driver);
    for (size_t i = 0; i < TASKS; i++)
        cluster_release(futures[i]);
    return 0;
}
