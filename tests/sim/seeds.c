/* One run from a seed: a job, some incidents, a wait until all is steady, and then the end. */
#include "world.h"

enum {
    INCIDENTS_MAX = 40,
    KINDS_MAX = 64,
    LOOK_EVERY_S = 5,
    PATIENCE_S = 1500, /* longer than any chain of sray's own deadlines */
};

static struct plan {
    int weights[KINDS_MAX], total_weight;
    int incidents_left, pending;
    enum cluster_state state;
} plan;

/* Each seed leaves out many kinds, so that the rest meet each other more often. */
static void choose_kinds(void)
{
    bool has_faults = !one_in(5);

    plan = (struct plan){.incidents_left = (int)draw(0, INCIDENTS_MAX)};
    for (size_t i = 0; incidents[i].weight; i++) {
        if (i == 0 || (incidents[i].is_fault ? has_faults && one_in(4) : !one_in(3)))
            plan.weights[i] = incidents[i].weight * (incidents[i].is_fault ? 2 : 1);
        plan.total_weight += plan.weights[i];
    }
}

static void plan_incident(int64_t delay);

static void have_incident(void *context)
{
    int64_t ticket = draw(1, plan.total_weight);
    struct job *job = &world.jobs[draw(0, (int64_t)world.job_count - 1)];
    size_t kind = 0;

    (void)context;
    plan.pending--;
    if (OWN_JOB->has_exited)
        return;
    while ((ticket -= plan.weights[kind]) > 0)
        kind++;
    if (!OWN_JOB->is_cancelled && !job->is_cancelled && !job->has_exited)
        incidents[kind].happen(&job->machines[draw(0, (int64_t)job->options.nodes - 1)]);
    if (!one_in(8))
        plan_incident(draw_delay(one_in(2) ? SECONDS(4) : SECONDS(100)));
}

static void plan_incident(int64_t delay)
{
    if (plan.incidents_left > 0) {
        plan.incidents_left--;
        plan.pending++;
        after(delay, NULL, have_incident, NULL);
    }
}

static void connect_first_client(void *context)
{
    (void)context;
    client_start(HEAD, true, false);
}

/* Incidents crowd around the moments at which the cluster changes its state. */
static void run_for(int64_t duration)
{
    for (int64_t end = world.now + duration; run_next(end);) {
        if (plan.state == world.core.state)
            continue;
        plan.state = world.core.state;
        if (plan.state == CLUSTER_WAITING && world.client_count == 0 && !one_in(5))
            after(10 + draw_delay(SECONDS(10)), NULL, connect_first_client, NULL);
        if (plan.state == CLUSTER_READY || one_in(2))
            plan_incident(draw_delay(SECONDS(8)));
        if (plan.state == CLUSTER_READY)
            plan_incident(draw(0, SECONDS(70)));
    }
}

static void await(const char *(*what_is_amiss)(void))
{
    const char *amiss = NULL;

    for (int64_t calm_since = world.now; !world.broken; run_for(SECONDS(LOOK_EVERY_S))) {
        if (plan.pending > 0 || OWN_JOB->leader.frozen_until > world.now)
            calm_since = world.now;
        else if (!(amiss = what_is_amiss()))
            return;
        require(world.now - calm_since < SECONDS(PATIENCE_S), amiss);
    }
}

static void end_command(void *job)
{
    command_end(job, 0);
}

/* A command that was left running is ended by its user. */
static const char *what_outlives_commands(void)
{
    for_each_job (job) {
        if (job->command_runs && (job == OWN_JOB || world.seen.ending))
            after(draw_delay(SECONDS(LOOK_EVERY_S)), &job->leader, end_command, job);
    }
    return what_outlives_the_end();
}

static size_t size_of(uint64_t seed)
{
    if (seed % 1000 == 0)
        return 10000;
    return (size_t)(seed % 100 == 0 ? draw(100, 1000) : one_in(10) ? draw(1, 40) : draw(1, 5));
}

void run_seed(uint64_t seed, FILE *trace_file)
{
    world = (struct world){.random = seed, .trace = trace_file};

    struct options options = draw_options(size_of(seed));
    struct config config = {0};
    config.is_dry_run = one_in(50);
    config.checks_network = one_in(8);
    config.starts_at_once = one_in(4);
    config.shuns_dashboard = one_in(5);
    config.wants_dashboard = !config.shuns_dashboard && one_in(4);
    config.recovers = one_in(3);
    config.says_usage = !one_in(4);
    config.writes_report = !config.is_dry_run && one_in(2);
    config.scale_limit = one_in(4) ? draw(0, 4) : 100;
    config.requeue_ms = one_in(3) ? draw(SECONDS(10), SECONDS(100)) : 0;
    config.requeue_obstacle = one_in(6) ? "it may not be" : NULL;
    options.outlives_sigterm &= config.requeue_ms > 0;
    choose_kinds();
    world_start(&options, config);
    if (one_in(2))
        plan_incident(draw_delay(SECONDS(2)));
    run_for(SECONDS(LOOK_EVERY_S));
    await(what_is_awaited);

    if (world.broken)
        return;
    trace("all is steady; the job ends");
    if (!OWN_JOB->has_exited && !OWN_JOB->is_cancelled && one_in(4))
        fault_cancel(OWN_JOB);
    else if (!options.has_command || one_in(4))
        caller_start((struct message){.type = MESSAGE_SHUT_DOWN}, false);
    await(what_outlives_commands);
}
