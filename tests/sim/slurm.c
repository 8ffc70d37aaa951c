/* Slurm's controller and queue, for the jobs of pools, time limits and requeues. It can be slow,
 * full, refusing or absent. */
#include <stdlib.h>
#include <string.h>

#include "world.h"

enum {
    SILENCE_MS = 10000 /* until a command gives up on an absent controller */
};

static int64_t draw_answer_time(void)
{
    return world.slurm.is_slow ? draw(0, SECONDS(20)) : draw_delay(500);
}

static bool is_absent(void)
{
    return world.is_slurm_down || world.now < world.slurm.absent_until;
}

bool slurm_has(const struct job *job)
{
    return job->is_pending || !job->has_exited;
}

static void reach_time_limit(void *context)
{
    struct job *job = context;

    if (job->has_exited || job->is_cancelled || world.now < job->end) /* it was given more */
        return;
    check_time_limit(job);
    fault_cancel(job);
}

void slurm_set_time_limit(struct job *job, int64_t limit)
{
    job->end = world.now + limit;
    after(limit, NULL, reach_time_limit, job);
}

static void start_job(void *context)
{
    struct job *job = context;
    int64_t left = job->deadline ? job->deadline - world.now : FOREVER;

    if (!job->is_pending)
        return;
    if (world.now < world.slurm.full_until) {
        after(SECONDS(10), NULL, start_job, job);
        return;
    }
    job->is_pending = false;
    job->is_too_late = left < SECONDS(60);
    if (job->is_too_late || OWN_JOB->has_exited || world.slurm.jobs_fail) {
        trace("job %u ends without calling", job->id);
        return;
    }
    job->has_exited = job->leader.is_dead = false;
    if (world.slurm.pool_time_limit && world.slurm.pool_time_limit < left)
        left = world.slurm.pool_time_limit;
    if (left < FOREVER)
        slurm_set_time_limit(job, left);
    joined_job_run(job);
}

static void make_job(void *context)
{
    const struct sim_pool *pool = world.slurm.submitted_for;
    struct job *job =
        job_add(&(struct options){.nodes = pool->nodes,
                                  .start_timeout_s = 120,
                                  .outlives_sigterm = OWN_JOB->options.outlives_sigterm});

    (void)context;
    job->pool = pool;
    job->deadline = world.slurm.deadline;
    job->is_pending = job->has_exited = job->leader.is_dead = true;
    for_each_machine (machine, job)
        machine->has = pool->has;
    world.slurm.is_making_job = false;
    after(draw_delay(world.slurm.has_long_queue ? SECONDS(400) : SECONDS(3)), NULL, start_job, job);
}

static void answer_sbatch(void *context)
{
    (void)context;
    supervisor_step(
        (struct event){EVENT_JOB_SUBMITTED, .number = world.slurm.submission, .text = "a limit"});
}

/* sbatch can time out although its job is made, and even before that. */
static void take_submission(void *context)
{
    bool is_refused = world.now < world.slurm.refuses_until || world.job_count == JOBS_MAX;
    bool times_out = world.slurm.making_time || (world.slurm.is_slow && one_in(3));

    (void)context;
    world.seen.faults |= is_refused || times_out;
    world.slurm.submission = is_absent() || times_out ? SLURM_WAS_SILENT
                             : is_refused             ? SLURM_REFUSED
                                                      : OWN_JOB_ID + (int64_t)world.job_count;
    world.slurm.is_making_job = !is_absent() && !is_refused;
    if (world.slurm.is_making_job && times_out)
        after(world.slurm.making_time + draw_delay(SECONDS(1)), NULL, make_job, NULL);
    else if (world.slurm.is_making_job)
        make_job(NULL);
    after(is_absent() ? SILENCE_MS
          : times_out ? 0
                      : draw_answer_time(),
          &OWN_JOB->leader, answer_sbatch, NULL);
}

static struct listed_job describe(const struct job *job)
{
    int64_t end = sooner(job->end, job->grace_end);
    struct listed_job listed = {job->id,
                                LISTED_RUNNING,
                                "RUNNING",
                                !job->end         ? -1
                                : end > world.now ? end - world.now
                                                  : 0,
                                job->grace_end != 0,
                                job->pool != NULL};

    if (job->is_pending) {
        listed.state = LISTED_WAITING;
        listed.reason = "Resources";
    } else if (job->has_exited || job->is_cancelled) {
        listed.state = job->is_too_late ? LISTED_TOO_LATE : LISTED_ENDED;
        listed.reason = "FAILED";
    }
    return listed;
}

/* The jobs are as they were a while ago, but the server reckons the time left on arrival. */
static void answer_squeue(void *context)
{
    struct slurm *slurm = &world.slurm;

    (void)context;
    for (int64_t i = 0; i < slurm->listed_count; i++) {
        int64_t *left = &slurm->listed[i].left_ms, age = world.now - slurm->listed_at;

        *left = *left < 0 ? -1 : *left > age ? *left - age : 0;
    }
    supervisor_step(
        (struct event){EVENT_JOBS_LISTED, .number = slurm->listed_count, .jobs = slurm->listed});
}

static void take_listing(void *context)
{
    struct slurm *slurm = &world.slurm;

    (void)context;
    slurm->listed_at = world.now;
    slurm->listed_count = is_absent() ? SLURM_WAS_SILENT : 0;
    for_each_job (job) {
        if (!is_absent() &&
            (slurm_has(job) || job->is_too_late || job->id % 2)) /* it forgets some */
            slurm->listed[slurm->listed_count++] = describe(job);
    }
    after(is_absent() ? SILENCE_MS : draw_answer_time(), &OWN_JOB->leader, answer_squeue, NULL);
}

static void answer_scancel(void *has_succeeded)
{
    supervisor_step((struct event){EVENT_JOBS_CANCELLED,
                                   .number = has_succeeded ? SLURM_DID_IT : SLURM_WAS_SILENT});
}

static void take_cancellation(void *context)
{
    (void)context;
    for_each_job (job) {
        bool is_named = job->is_named_to_cancel || (job->pool && world.slurm.cancels_all);

        job->is_named_to_cancel = false;
        if (!is_named || is_absent())
            continue;
        job->is_pending = false;
        if (!job->has_exited && !job->is_cancelled)
            fault_cancel(job);
    }
    after(is_absent() ? SILENCE_MS : draw_answer_time(), &OWN_JOB->leader, answer_scancel,
          is_absent() ? NULL : &world);
}

static void name_jobs_to_cancel(const char *ids)
{
    world.slurm.cancels_all = !ids;
    for (char *rest = (char *)ids; rest && *rest;) {
        struct job *job = &world.jobs[strtol(rest, &rest, 10) - OWN_JOB_ID];

        require(job->pool != NULL, "a job is cancelled that the cluster did not submit");
        job->is_named_to_cancel = true;
    }
}

static void answer_scontrol(void *context)
{
    (void)context;
    supervisor_step((struct event){
        EVENT_JOB_REQUEUED, .number = world.slurm.is_requeued ? SLURM_DID_IT : SLURM_WAS_SILENT,
        .text = "no answer"});
}

static void take_requeue(void *context)
{
    (void)context;
    world.slurm.is_requeued |= !is_absent();
    if (!is_absent() && !OWN_JOB->is_cancelled)
        fault_cancel(OWN_JOB);
    after(is_absent() ? SILENCE_MS : draw_answer_time(), &OWN_JOB->leader, answer_scontrol, NULL);
}

void slurm_carry_out(const struct action *action)
{
    callback *take = take_listing;

    if (action->type == ACTION_SUBMIT_JOB) {
        world.slurm.submitted_for = sim_pool_named(world.core.scaling.pools[action->id].name);
        world.slurm.deadline = action->number ? world.now + action->number : 0;
        take = take_submission;
    } else if (action->type == ACTION_CANCEL_JOBS) {
        name_jobs_to_cancel(action->text);
        take = take_cancellation;
    } else if (action->type == ACTION_REQUEUE) {
        take = take_requeue;
    }
    after(draw_answer_time(), &OWN_JOB->leader, take, NULL);
}
