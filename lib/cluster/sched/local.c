/* The provider for a program with no Ray: workers are children, and objects are memory files. */
#include "cluster/program.h"
#include "cluster/sched/machine.h"
#include "cluster/sched/peer.h"
#include "cluster/transport/spawn.h"

#include "util/clock.h"
#include "util/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAP_NS (50 * NS_PER_MS)

/* A lease here, from its request until its process has been reaped. */
struct slot {
    TAILQ_ENTRY(slot) link; /* in `pending` or `dying`, or in neither while it is granted */
    struct lease *lease;
    bool granted;
    uint64_t gpus;
    pid_t pid;
};

struct local {
    struct machine machine;
    TAILQ_HEAD(, slot) pending, dying;
    int64_t actor_cpus; /* which no waiting will free */
    char **arguments;
};

static int64_t cpus_of(const struct lease *lease)
{
    return resources_get(&lease->pool->shape.needs, "CPU");
}

static void account(struct local *local, const struct slot *slot, int sign)
{
    const struct pool *pool = slot->lease->pool;

    machine_use(&local->machine, &pool->shape.needs, slot->gpus, sign);
    if (pool->actor)
        local->actor_cpus += sign * cpus_of(slot->lease);
}

static int start_worker(struct driver *driver, struct slot *slot)
{
    struct local *local = driver->provider_state;
    long cpus = (long)(cpus_of(slot->lease) / UNITS);
    char mask[GPU_MASK_SIZE], gpus[GPU_MASK_SIZE + 32], visible[GPU_MASK_SIZE + 32];
    char parent[64], node[NAME_SIZE + 32], threads[64], bind[64], offered[64];
    char *settings[] = {parent, node, gpus, visible, threads, bind, offered, NULL};
    int socket;

    machine_gpu_mask(&local->machine, slot->gpus, mask);
    (void)snprintf(parent, sizeof parent, ENV_WORKER "=%d", getpid());
    (void)snprintf(node, sizeof node, ENV_NODE "=%s", local->machine.node.name);
    (void)snprintf(gpus, sizeof gpus, ENV_GPUS "=%s", mask);
    (void)snprintf(visible, sizeof visible, "%s=%s", local->machine.gpu_variable, mask);
    (void)snprintf(threads, sizeof threads, "OMP_NUM_THREADS=%ld", cpus ? cpus : 1);
    (void)snprintf(bind, sizeof bind, ENV_BIND "=%ld", driver->bind ? cpus : 0);
    (void)snprintf(offered, sizeof offered, ENV_NODE_CPUS "=%ld",
                   (long)(resources_get(&local->machine.node.resources, "CPU") / UNITS));

    int error =
        spawn(&(struct spawn){PROGRAM_PATH, local->arguments, settings}, &slot->pid, &socket);
    return error ? error : peer_open(slot->lease, socket, local->machine.node.name);
}

/* In order of asking, but a request that only lacks CPUs is not overtaken, lest it starve. */
static void grant(struct driver *driver)
{
    struct local *local = driver->provider_state;
    int64_t all_cpus = resources_get(&local->machine.node.resources, "CPU");
    bool cpus_reserved = false;

    TAILQ_EACH (slot, slot, &local->pending, link) {
        int64_t cpus = cpus_of(slot->lease);

        if (!machine_fits(&local->machine, &slot->lease->pool->shape.needs, &slot->gpus))
            continue;
        if (cpus && (cpus_reserved || cpus > machine_free_cpus(&local->machine))) {
            cpus_reserved |= cpus <= all_cpus - local->actor_cpus;
            continue;
        }
        TAILQ_REMOVE(&local->pending, slot, link);
        slot->granted = true;
        account(local, slot, 1);
        if (start_worker(driver, slot))
            lease_fail(slot->lease, cluster_last_error());
    }
}

static void reap_slots(struct local *local, bool wait)
{
    TAILQ_EACH (slot, slot, &local->dying, link) {
        if (slot->pid == 0 || reap(slot->pid, wait)) {
            TAILQ_REMOVE(&local->dying, slot, link);
            free(slot);
        }
    }
}

static void rebalance(struct driver *driver)
{
    struct local *local = driver->provider_state;

    grant(driver);
    reap_slots(local, false);
    if (!TAILQ_EMPTY(&local->dying))
        driver_rebalance_by(driver, clock_ns() + REAP_NS);
}

static void acquire(struct driver *driver, struct lease *lease)
{
    struct local *local = driver->provider_state;
    struct slot *slot = calloc(1, sizeof *slot);

    if (!slot) {
        lease_fail(lease, "the driver ran out of memory");
        return;
    }
    slot->lease = lease;
    lease->provider_state = slot;
    TAILQ_INSERT_TAIL(&local->pending, slot, link);
}

static void lend(struct driver *driver, struct lease *lease)
{
    struct local *local = driver->provider_state;

    machine_use_cpus(&local->machine, lease->lent ? -cpus_of(lease) : cpus_of(lease));
    driver_rebalance_by(driver, 0);
}

static void release(struct driver *driver, struct lease *lease)
{
    struct local *local = driver->provider_state;
    struct slot *slot = lease->provider_state;

    if (!slot)
        return;
    if (lease->lent)
        machine_use_cpus(&local->machine, cpus_of(lease));
    if (slot->granted)
        account(local, slot, -1);
    else
        TAILQ_REMOVE(&local->pending, slot, link);
    TAILQ_INSERT_TAIL(&local->dying, slot, link);
}

static void fail_with_errno(struct task *object, const char *action)
{
    int error = fail_system(action);

    task_finish(object, error, blob_printf("%s", cluster_last_error()));
}

static void store(struct driver *driver, struct task *object)
{
    int fd = memfd_create("libcluster-object", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    (void)driver;
    if (fd < 0 || write_all(fd, object->arg->bytes, object->arg->size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0) {
        close_fd(&fd);
        fail_with_errno(object, "store an object");
        return;
    }
    object->stored_fd = fd;
    task_stored(object);
}

static void fetch(struct driver *driver, struct task *object)
{
    size_t size = object->stored_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, object->stored_fd, 0);
    struct blob *copy;

    (void)driver;
    if (bytes == MAP_FAILED) {
        fail_with_errno(object, "map an object");
        return;
    }

    int error = blob_from_user(bytes, size, &copy);
    (void)munmap(bytes, size);
    task_finish(object, error, copy);
}

static void forget(struct driver *driver, struct task *object)
{
    (void)driver;
    close_fd(&object->stored_fd);
}

static void close_local(struct driver *driver)
{
    struct local *local = driver->provider_state;

    reap_slots(local, true);
    free(local->arguments);
    free(local);
}

static const struct provider provider = {
    .acquire = acquire,
    .release = release,
    .lend = lend,
    .rebalance = rebalance,
    .store = store,
    .fetch = fetch,
    .forget = forget,
    .close = close_local,
};

int local_open(struct driver *driver, const cluster_config_t *config)
{
    struct local *local = calloc(1, sizeof *local);
    struct blob *nodes;

    if (!local)
        return fail_memory();
    TAILQ_INIT(&local->pending);
    TAILQ_INIT(&local->dying);
    driver->provider = &provider;
    driver->provider_state = local;
    local->arguments = program_arguments();
    if (!local->arguments)
        return fail_system("read the program's arguments");

    int error = machine_detect(&local->machine, config);
    if (!error)
        error = blob_from_user(&local->machine.node, sizeof local->machine.node, &nodes);
    if (!error)
        driver_set_nodes(driver, nodes);
    return error;
}
