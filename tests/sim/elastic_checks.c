/* What must hold of pools, drains and requeues. Like checks.c, it keeps its own account. */
#include "world.h"

enum {
    STEADY_SPACING_MS = 60000,
    STALE_LOAD_MS = 60000, /* the core may act on an answer for so long after it was true */
    LEAST_NOTICE_MS = 35000,
    SLACK_MS = 1000,
    MOST_DRAIN_ORDERS = 50, /* one for each cause, and for each deadline that comes sooner */
};

static struct seen_pool *seen_of(const struct sim_pool *pool)
{
    return &world.seen.pools[pool - sim_pools];
}

static int64_t jobs_in_slurm(const struct sim_pool *pool)
{
    int64_t count = world.slurm.is_making_job && (!pool || pool == world.slurm.submitted_for);

    for_each_job (job)
        count += job->pool && (!pool || job->pool == pool) && slurm_has(job) && !job->is_cancelled;
    return count;
}

static void note_scale(const struct message *request)
{
    struct seen_pool *seen = seen_of(sim_pool_named(request->scale.name));

    if (request->scale.max >= 0)
        seen->max = request->scale.max;
    if (request->scale.min >= 0)
        seen->min = request->scale.min;
    if (request->scale.min > seen->max)
        seen->max = seen->min;
    seen->min = seen->min < seen->max ? seen->min : seen->max;
}

static void note_drain(const struct message *request)
{
    for_each_job (job) {
        for_each_machine (machine, job) {
            if (machine == HEAD || (job->id != request->drain.job &&
                                    !strv_contains(&request->drain.nodes, machine->name)))
                continue;
            machine->seen.may_drain = job->may_be_released = true;
            /* Its user gives up a node whose loss is still undecided. */
            world.seen.fatal_loss &= !machine->seen.lost || world.seen.ending;
            if (request->drain.left_ms > 0)
                machine->seen.deadline =
                    sooner(machine->seen.deadline, world.now + request->drain.left_ms);
        }
    }
}

void elastic_check_event(const struct event *event)
{
    enum message_type said = event->message ? event->message->type : MESSAGE_UNKNOWN;

    if (event->type == EVENT_REQUEST_MADE && said == MESSAGE_SCALE)
        note_scale(event->message);
    if (event->type == EVENT_REQUEST_MADE && said == MESSAGE_DRAIN)
        note_drain(event->message);
    if (said == MESSAGE_LOAD && event->message->load.demands.count > 0) {
        const char *row = event->message->load.demands.items[0];

        for (enum pool_kind kind = 0; kind < POOL_KINDS; kind++) {
            if (load_row_gpus(row) <= sim_pools[kind].has.gpus)
                world.seen.pools[kind].needed_at = world.now;
        }
    }
    /* Anything but these is a change, which may be worth a question. */
    if (event->type != EVENT_TICK && event->type != EVENT_JOBS_LISTED && said != MESSAGE_LOAD &&
        said != MESSAGE_ACTIVITY)
        world.seen.changed_at = world.now;
    world.seen.listing_failed = event->type == EVENT_JOBS_LISTED ? event->number == SLURM_WAS_SILENT
                                                                 : world.seen.listing_failed;
}

static void check_submission(const struct sim_pool *pool, int64_t left_ms)
{
    const struct seen_pool *seen = seen_of(pool);

    require(jobs_in_slurm(pool) < seen->max, "a pool passes its maximum");
    require(jobs_in_slurm(NULL) < world.core.config.scale_limit, "the site's limit is passed");
    require(!world.seen.ending && !world.seen.warned, "a job is submitted for a cluster that ends");
    require(seen->min > 0 || (seen->needed_at && world.now - seen->needed_at < STALE_LOAD_MS) ||
                OWN_JOB->leader.frozen_until,
            "a job is submitted that no waiting work fits");
    require(!OWN_JOB->end || OWN_JOB->leader.frozen_until ||
                (left_ms > 0 && world.now + left_ms <= OWN_JOB->end + SLACK_MS),
            "a pool's job could outlast the cluster's");
}

static void check_listing(void)
{
    require(world.now - world.seen.listed_at >= STEADY_SPACING_MS || world.suspended ||
                world.seen.listing_failed || world.seen.changed_at >= world.seen.listed_before,
            "Slurm is asked too often, though nothing has changed");
    if (!world.seen.listing_failed)
        world.seen.listed_before = world.seen.listed_at;
    world.seen.listed_at = world.now;
}

static void check_requeue(void)
{
    require(world.core.config.requeue_ms && !world.core.config.requeue_obstacle,
            "a job is requeued that may not be");
    require(world.seen.warned, "a job is requeued with no warning");
    require(!world.seen.stopped_before_requeue, "a job is requeued after `sray stop`");
    require(!OWN_JOB->was_signalled, "a cancelled job is requeued");
    require(world.seen.warned_driver || OWN_JOB->was_cut_short || OWN_JOB->command_runs ||
                !OWN_JOB->has_run_command || world.seen.faults || world.submitted_until,
            "a command that ended by itself is requeued");
}

static void note_drain_order(struct machine *machine, const struct message *order)
{
    require(machine != HEAD || order->drain_node.signals_drivers, "the head is drained");
    require(!order->drain_node.only_if_idle || machine->job->pool,
            "a node is given back that no pool added");
    require(order->drain_node.only_if_idle || ++machine->seen.drain_orders <= MOST_DRAIN_ORDERS,
            "a node is told to drain over and over");
    require(!order->drain_node.keeps_raylet || order->drain_node.left_ms,
            "a raylet is kept with no deadline");
    machine->seen.may_drain = true;
    machine->job->may_be_released |= machine->job->pool != NULL;
    if (!order->drain_node.only_if_idle && !machine->seen.drained_at)
        machine->seen.drained_at = world.now;
}

/* Work is lost only with its job, to a fault, or at a deadline. */
static void check_stop(const struct machine *machine)
{
    const struct job *job = machine->job;
    int64_t end = sooner(job->end, job->grace_end);
    int64_t deadline = sooner(machine->seen.deadline, end ? end - SECONDS(10) : 0);

    require(!machine->seen.may_drain || !machine->seen.started || !load_is_on(machine) ||
                machine->mishaps > 0 || world.seen.ending || job->may_leave || job->is_cancelled ||
                world.suspended || OWN_JOB->leader.frozen_until ||
                (deadline && world.now + SLACK_MS >= deadline),
            "a draining node is stopped while its work could still end");
}

void elastic_check_action(const struct action *action)
{
    if (action->type == ACTION_SUBMIT_JOB)
        check_submission(sim_pool_named(world.core.scaling.pools[action->id].name), action->number);
    else if (action->type == ACTION_LIST_JOBS)
        check_listing();
    else if (action->type == ACTION_TELL && action->message.type == MESSAGE_JOINED)
        world.seen.changed_at = world.now;
    else if (action->type == ACTION_REQUEUE)
        check_requeue();
    else if (action->type == ACTION_ORDER && action->message.type == MESSAGE_DRAIN_NODE)
        note_drain_order(machine_of(action->id), &action->message);
    else if (action->type == ACTION_ORDER && action->message.type == MESSAGE_STOP)
        check_stop(machine_of(action->id));
}

void check_time_limit(const struct job *job)
{
    bool could_know =
        !world.seen.faults && !world.suspended && !world.seen.stop_request && !world.seen.idle;

    if (job == OWN_JOB) {
        require(!could_know || !world.core.config.requeue_ms ||
                    world.core.config.requeue_obstacle || world.slurm.is_requeued ||
                    (job->has_run_command && !job->command_runs && !world.seen.warned_driver &&
                     !job->was_cut_short),
                "a job reaches its time limit, and was not requeued");
        return;
    }
    for_each_machine (machine, job) {
        bool has_had_time =
            machine->seen.has_served && job->joined_at && job->joined_at < world.now - SECONDS(60);

        require(!could_know || !has_had_time || world.seen.ending || machine->seen.stopped ||
                    (machine->seen.drained_at &&
                     world.now - machine->seen.drained_at >= LEAST_NOTICE_MS),
                "a node meets its job's time limit without having drained");
    }
}

const char *what_is_left_in_slurm(void)
{
    for_each_job (job) {
        if (job->is_pending && !world.is_slurm_down && !world.slurm.absent_until)
            return "a job stays queued after the cluster has ended";
    }
    return NULL;
}

/* Only a pool that nothing hinders must get anywhere. */
const char *what_pools_await(void)
{
    for (enum pool_kind kind = 0; kind < POOL_KINDS && !world.seen.ending && !world.seen.warned;
         kind++) {
        const struct pool *pool = core_find_pool(&world.core, sim_pools[kind].name);
        const struct seen_pool *seen = &world.seen.pools[kind];
        int64_t jobs = jobs_in_slurm(&sim_pools[kind]);
        bool has_room = jobs_in_slurm(NULL) < world.core.config.scale_limit &&
                        (!OWN_JOB->end || OWN_JOB->end - world.now > SECONDS(140));

        if (!pool || world.is_slurm_down)
            continue;
        if (jobs > seen->max)
            return "a pool stays above its maximum";
        if (jobs > seen->min && pool->idle_ms > 0 && world.now >= world.load.until)
            return "a pool keeps jobs that it does not need";
        if (pool->is_paused || !has_room)
            continue;
        if (jobs < seen->min)
            return "a pool stays below its minimum";
        if (jobs < seen->max && load_waiting() > 0 && world.seen.ready &&
            world.load.gpus <= sim_pools[kind].has.gpus &&
            (kind != POOL_GPU || world.load.gpus > 0))
            return "work waits though a pool could grow";
    }
    return NULL;
}
