/* The work that makes a cluster grow, and what Ray does when a node drains. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

enum {
    LOOK_EVERY_MS = 500
};

const struct sim_pool sim_pools[POOL_KINDS] = {
    [POOL_CPU] = {"cpu", 1, {4, 0, INT64_C(8) << 30, 1 << 30}},
    [POOL_GPU] = {"gpu", 1, {8, 2, INT64_C(16) << 30, 1 << 30}},
    [POOL_WIDE] = {"wide", 2, {4, 0, INT64_C(8) << 30, 1 << 30}},
};

const struct sim_pool *sim_pool_named(const char *name)
{
    const struct sim_pool *pool = sim_pools;

    while (strcmp(pool->name, name) != 0)
        pool++;
    return pool;
}

void load_scale(enum pool_kind kind, int64_t min, int64_t max, int64_t idle_ms)
{
    const struct sim_pool *pool = &sim_pools[kind];
    struct message request = {MESSAGE_SCALE, .scale = {pool->name, min, max, idle_ms}};

    if (!core_find_pool(&world.core, pool->name) || one_in(5)) {
        request.scale.nodes = (int64_t)pool->nodes;
        request.scale.cpus = pool->has.cpus;
        request.scale.gpus = pool->has.gpus;
        request.scale.memory = pool->has.memory;
    }
    caller_start(request, false);
}

/* The job's own nodes are full, and each task needs one CPU and that many GPUs. */
void load_add(int64_t tasks, int64_t gpus, int64_t duration)
{
    trace("%" PRId64 " tasks of %" PRId64 " GPUs come, for %d s", tasks, gpus,
          (int)(duration / 1000));
    world.load = (struct sim_load){tasks, gpus, world.now + duration};
    work_for(duration);
}

static int64_t room_on(const struct machine *machine)
{
    if (!machine->job->pool || !machine->has_raylet || machine->is_draining)
        return 0;
    return world.load.gpus ? machine->has.gpus / world.load.gpus : machine->has.cpus;
}

/* Puts the tasks on the nodes, and returns how many wait. */
int64_t load_waiting(void)
{
    int64_t left = world.now < world.load.until ? world.load.tasks : 0;

    for_each_job (job) {
        for (size_t i = 0; job->pool && i < job->options.nodes; i++) {
            struct machine *machine = &job->machines[i];

            if (left > 0 && room_on(machine) > 0 && machine->busy_until < world.now + SECONDS(2))
                machine->busy_until = world.now + SECONDS(2);
            left -= left < room_on(machine) ? left : room_on(machine);
        }
    }
    return left;
}

bool load_is_on(const struct machine *machine)
{
    return machine->has_raylet && (world.now < machine->busy_until || machine->has_driver);
}

void load_report(void *head)
{
    struct message answer = {MESSAGE_LOAD, .load.serial = world.load_serial};
    int64_t waiting = load_waiting();

    if (waiting > 0 && process_runs(&world.gcs)) {
        strv_addf(&answer.load.demands, "%" PRId64 " %d %" PRId64 " 0 0 %d 0", waiting, WHOLE,
                  world.load.gpus * WHOLE, (1 << POOLS_MAX) - 1);
    }
    for_each_job (job) {
        for_each_machine (machine, job) {
            bool is_busy = world.now < machine->busy_until;

            if (machine->has_raylet && (job->pool || machine->is_draining) &&
                process_runs(&world.gcs)) {
                strv_addf(&answer.load.nodes, "%u/%s %" PRId64 " %d %d 0 0 0", job->id,
                          machine->name, is_busy ? 0 : world.now - machine->busy_until,
                          machine->has_driver, is_busy);
            }
        }
    }
    link_send(&((struct machine *)head)->socket, answer);
}

static void exit_drained(void *machine)
{
    ray_crash(machine, (struct message){.type = MESSAGE_DRAINED});
}

static void exit_when_idle(void *context)
{
    struct machine *machine = context;

    if (load_is_on(machine) || machine == HEAD || machine->keeps_raylet) {
        after(LOOK_EVERY_MS, &machine->ray, exit_when_idle, machine);
        return;
    }
    machine->is_dead_to_gcs = true;
    after(draw_delay(SECONDS(2)) + machine->more_exit_ms, &machine->ray, exit_drained, machine);
}

static void report_drivers(struct machine *machine, int64_t running)
{
    link_send(&machine->socket, (struct message){MESSAGE_DRIVERS, .drivers.running = running});
}

static void end_warned_driver(void *head)
{
    trace("the driver has saved its work, and returns");
    report_drivers(head, 0);
    command_go_on(OWN_JOB);
}

static void warn_drivers(struct machine *machine)
{
    bool has_one = machine == HEAD && OWN_JOB->options.handles_warning && OWN_JOB->command_runs;

    world.seen.warned_driver |= has_one;
    report_drivers(machine, has_one);
    if (has_one)
        after(draw_delay(SECONDS(100)), &machine->ray, end_warned_driver, machine);
}

void load_drain(struct machine *machine, const struct message *order)
{
    if (!machine->has_raylet)
        return;
    load_waiting();
    machine->keeps_raylet |= order->drain_node.keeps_raylet;
    if (order->drain_node.signals_drivers)
        warn_drivers(machine);
    if (order->drain_node.only_if_idle && load_is_on(machine)) {
        link_send(&machine->socket, (struct message){.type = MESSAGE_DRAIN_REFUSED});
    } else if (!machine->is_draining) {
        machine->is_draining = true;
        after(draw_delay(SECONDS(2)), &machine->ray, exit_when_idle, machine);
    }
}

int64_t load_row_gpus(const char *row)
{
    return strtoll(strchr(strchr(row, ' ') + 1, ' '), NULL, 10) / WHOLE;
}
