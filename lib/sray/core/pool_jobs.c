/* The life of each job that the cluster submits, from sbatch until Slurm no longer has it. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"

enum {
    REFUSALS_MAX = 5,
    FAILED_STARTS_MAX = 3,
    FIRST_BACK_OFF_MS = 5000, /* and three times as long after each further setback */
    USUAL_START_MS = 3000,    /* on an empty queue; by then Slurm has a reason for any wait */
    PROMPT_START_MS = 120000,
    LISTINGS_TO_DISPROVE = 2, /* a slow controller may answer the first before it makes the job */
    USUAL_EXIT_MS = 4000,     /* for a job that has left the cluster to end by itself */
    EXIT_PATIENCE_MS = 20000,
    CANCEL_AGAIN_MS = 30000,
    BETWEEN_CANCELS_MS = 1000,
    CLOSE_PATIENCE_MS = 300000,
};

static void enter(struct core *core, struct pool_job *job, enum pool_job_state state)
{
    job->state = state;
    job->since = core->scaling.plan_at = core->time.now;
    job->listing = core->listing.serial;
}

static struct pool_job *add(struct core *core, struct pool *pool)
{
    struct scaling *scaling = &core->scaling;

    scaling->jobs = reallocate(scaling->jobs, scaling->job_count + 1, sizeof(*scaling->jobs));
    scaling->jobs[scaling->job_count] =
        (struct pool_job){pool, .version = pool ? pool->version : 0};
    return &scaling->jobs[scaling->job_count++];
}

static void forget(struct core *core, struct pool_job *job)
{
    struct scaling *scaling = &core->scaling;

    free(job->reason);
    memmove(job, job + 1, (size_t)(scaling->jobs + --scaling->job_count - job) * sizeof(*job));
    scaling->plan_at = core->time.now;
}

/* With 0, the one whose id is not known. There is at most one, so that no job can be mistaken. */
struct pool_job *pool_jobs_find(const struct core *core, uint32_t id)
{
    for_each_pool_job (job, core) {
        if (job->id == id)
            return job;
    }
    return NULL;
}

bool pool_jobs_can_submit(const struct core *core)
{
    return !core->scaling.is_submitting && !pool_jobs_find(core, 0) &&
           (int64_t)core->scaling.job_count < core->config.scale_limit;
}

void pool_jobs_submit(struct core *core, struct pool *pool)
{
    int64_t end = own_allocation(core)->end;

    core->scaling.is_submitting = true;
    enter(core, add(core, pool), POOL_JOB_SUBMITTING);
    actions_add(core->out, ACTION_SUBMIT_JOB, (size_t)(pool - core->scaling.pools))->number =
        end ? end - core->time.now : 0;
}

void pool_jobs_cancel(struct core *core, struct pool_job *job)
{
    enter(core, job, POOL_JOB_ENDING);
    job->must_be_cancelled = true;
}

static void set_back(struct core *core, struct pool *pool, bool is_refusal, const char *trouble)
{
    int count = is_refusal ? ++pool->refusals : ++pool->failed_starts;
    int64_t pause = FIRST_BACK_OFF_MS;

    if (pool->is_paused || core->scaling.is_closed)
        return;
    for (int i = 1; i < count && i < REFUSALS_MAX; i++)
        pause *= 3;
    pool->window = 1;
    pool->retry_at = core->time.now + pause;
    pool->is_paused = count >= (is_refusal ? REFUSALS_MAX : FAILED_STARTS_MAX);
    if (pool->is_paused) {
        actions_say(core->out,
                    "warning: the pool %s is paused after %d %s; `sray scale --job %s --name %s` "
                    "resumes it. The last: %s",
                    pool->name, count, is_refusal ? "refusals" : "failed starts", core->config.name,
                    pool->name, trouble);
    } else if (!pool->trouble || strcmp(pool->trouble, trouble) != 0) {
        actions_say(core->out, "warning: the pool %s will try again: %s", pool->name, trouble);
    }
    replace_text(&pool->trouble, trouble);
}

static void fail_start(struct core *core, const struct pool_job *job, const char *what)
{
    AUTO_FREE char *trouble = format("job %u %s", job->id, what);

    if (job->version == job->pool->version)
        set_back(core, job->pool, false, trouble);
}

/* One that Slurm has under the cluster's name, though no place was kept for it. */
static void cancel_stray(struct core *core, uint32_t id)
{
    struct pool_job *job = add(core, NULL);

    job->id = id;
    pool_jobs_cancel(core, job);
}

static void confirm(struct core *core, struct pool_job *job, uint32_t id)
{
    job->id = id;
    job->pool->refusals = 0;
    enter(core, job, POOL_JOB_QUEUED);
}

void pool_jobs_on_submitted(struct core *core, int64_t result, const char *complaint)
{
    struct pool_job *job = pool_jobs_find(core, 0); /* none, if it has called already */
    bool is_known = result > 0 && pool_jobs_find(core, (uint32_t)result);

    core->scaling.is_submitting = false;
    core->scaling.plan_at = core->time.now;
    if (result == SLURM_WAS_SILENT)
        core->scaling.cancels_by_name = LISTINGS_TO_DISPROVE;
    if (result > 0 && job) {
        confirm(core, job, (uint32_t)result);
    } else if (result > 0 && !is_known) {
        cancel_stray(core, (uint32_t)result);
    } else if (job && result == SLURM_WAS_SILENT) {
        enter(core, job, POOL_JOB_UNCONFIRMED);
        if (!core->scaling.is_closed)
            node_warn(core, head_of(core),
                      "Slurm's controller did not answer sbatch; waiting for it");
    } else if (job) {
        AUTO_FREE char *trouble = format("Slurm refused its job: %s", complaint);

        if (job->version == job->pool->version)
            set_back(core, job->pool, true, trouble);
        forget(core, job);
        return;
    }
    listing_want_in(core, USUAL_START_MS);
}

bool pool_jobs_on_call(struct core *core, struct allocation *allocation, const char *pool)
{
    struct pool_job *job = pool_jobs_find(core, allocation->job);

    if (!job && (job = pool_jobs_find(core, 0)) && strcmp(job->pool->name, pool) == 0)
        confirm(core, job, allocation->job);
    if (!job || job->state != POOL_JOB_QUEUED || strcmp(job->pool->name, pool) != 0)
        return false;
    job->pool->window = core->time.now - job->since < PROMPT_START_MS ? job->pool->window : 0;
    job->allocation = allocation;
    enter(core, job, POOL_JOB_CALLED);
    return true;
}

static void on_joined(struct core *core, struct pool_job *job)
{
    struct pool *pool = job->pool;
    const struct node *node = core->nodes[job->allocation->first_node];

    job->has_served = true;
    pool->window += pool->window < core->config.scale_limit; /* so each round doubles it */
    if (job->version != pool->version || !node->has_reported)
        return;
    pool->failed_starts = 0;
    if (!pool->is_paused)
        replace_text(&pool->trouble, NULL);
    pool->sample = node->id;
    pool->nodes = (int64_t)job->allocation->size;
    pool->node = shape_of(node->has);
}

static void follow_allocation(struct core *core, struct pool_job *job)
{
    const struct allocation *allocation = job->allocation;

    if (allocation->joined_at && !job->has_served && allocation->size > 0)
        on_joined(core, job);
    if (allocation->state < ALLOCATION_LEAVING)
        return;
    if (!job->has_served && !allocation->is_released) {
        AUTO_FREE char *what = format("did not join%s%s", allocation->failure ? ": " : "",
                                      allocation->failure ? allocation->failure : "");

        fail_start(core, job, what);
    }
    enter(core, job, POOL_JOB_ENDING);
    job->must_be_cancelled = !allocation->has_peer || allocation->failure;
    listing_want_in(core, USUAL_EXIT_MS);
}

/* A limit on the user's jobs may be what Slurm refused the others for. */
static void on_ended(struct core *core, struct pool_job *job, const struct listed_job *listed)
{
    struct pool *pool = job->pool;

    if (job->state == POOL_JOB_QUEUED && !(listed && listed->state == LISTED_TOO_LATE)) {
        AUTO_FREE char *what = format("ended before it joined (%s); see %s",
                                      listed ? listed->reason : "gone", core->config.pool_output);

        fail_start(core, job, what);
    } else if (job->has_served && pool->refusals > 0) {
        pool->is_paused = false;
        pool->refusals = 0;
    }
    forget(core, job);
}

static void follow_listed(struct core *core, struct pool_job *job, const struct listed_job *listed)
{
    struct limit patience = own_allocation(core)->offer.start_timeout;

    replace_text(&job->reason, listed->state == LISTED_RUNNING ? NULL : listed->reason);
    if (listed->state == LISTED_RUNNING && !job->running_since)
        job->running_since = core->time.now;
    if (job->state == POOL_JOB_QUEUED && job->running_since &&
        core->time.now - job->running_since > patience.ms) {
        AUTO_FREE char *what = format("has run for %s without calling; see %s", patience.text,
                                      core->config.pool_output);

        fail_start(core, job, what);
        pool_jobs_cancel(core, job);
    } else if (job->state == POOL_JOB_ENDING && core->time.now - job->since > EXIT_PATIENCE_MS) {
        job->must_be_cancelled = true;
    }
}

static void look_for_unknown_jobs(struct core *core, const struct event *listing)
{
    for (const struct listed_job *listed = listing->jobs; listed < listing->jobs + listing->number;
         listed++) {
        struct pool_job *unconfirmed = pool_jobs_find(core, 0);

        if (!listed->is_of_pool || listed->state >= LISTED_ENDED || core->scaling.is_submitting ||
            pool_jobs_find(core, listed->id))
            continue;
        if (unconfirmed)
            confirm(core, unconfirmed, listed->id);
        else
            cancel_stray(core, listed->id);
    }
}

void pool_jobs_on_listing(struct core *core, const struct event *listing)
{
    look_for_unknown_jobs(core, listing);
    for (size_t i = core->scaling.job_count; i-- > 0;) {
        struct pool_job *job = &core->scaling.jobs[i];
        const struct listed_job *listed = listing_find(listing, job->id);

        if (job->listing >= core->listing.serial || job->state == POOL_JOB_SUBMITTING ||
            job->state == POOL_JOB_CALLED)
            continue;
        if (job->state == POOL_JOB_UNCONFIRMED) {
            if (++job->times_unlisted == LISTINGS_TO_DISPROVE)
                forget(core, job);
        } else if (!listed || listed->state >= LISTED_ENDED) {
            on_ended(core, job, listed);
        } else {
            follow_listed(core, job, listed);
        }
    }
}

void pool_jobs_on_cancelled(struct core *core, bool has_succeeded)
{
    struct scaling *scaling = &core->scaling;

    for_each_pool_job (job, core) {
        job->must_be_cancelled &= !(job->is_being_cancelled && has_succeeded);
        job->is_being_cancelled = false;
    }
    scaling->cancels_by_name -= scaling->is_cancelling_by_name && has_succeeded;
    scaling->is_cancelling = scaling->is_cancelling_by_name = false;
    scaling->cancel_at = core->time.now + (has_succeeded || scaling->is_closed ? BETWEEN_CANCELS_MS
                                                                               : CANCEL_AGAIN_MS);
    if (has_succeeded && !scaling->is_closed)
        listing_want_in(core, USUAL_EXIT_MS);
}

static void cancel_marked_jobs(struct core *core)
{
    struct scaling *scaling = &core->scaling;
    AUTO_FREE char *ids = NULL;

    if (is_due(&core->time, scaling->cancel_at))
        scaling->cancel_at = 0;
    if (scaling->is_cancelling || scaling->cancel_at || scaling->has_given_up)
        return;
    scaling->is_cancelling_by_name =
        scaling->is_closed && scaling->cancels_by_name > 0 && !scaling->is_submitting;
    for_each_pool_job (job, core) {
        job->is_being_cancelled = job->must_be_cancelled;
        if (job->must_be_cancelled)
            append(&ids, "%s%u", ids ? " " : "", job->id);
    }
    scaling->is_cancelling = ids || scaling->is_cancelling_by_name;
    if (scaling->is_cancelling)
        actions_add(core->out, ACTION_CANCEL_JOBS, 0)->text =
            scaling->is_cancelling_by_name ? NULL : copy(ids);
}

bool pool_jobs_are_withdrawn(const struct core *core)
{
    const struct scaling *scaling = &core->scaling;

    if (scaling->has_given_up)
        return true;
    for_each_pool_job (job, core) {
        if (job->must_be_cancelled || job->state == POOL_JOB_QUEUED)
            return false;
    }
    return !scaling->is_submitting && scaling->cancels_by_name == 0;
}

/* Those that have called are told that the cluster has ended, and end by themselves. */
static void withdraw(struct core *core)
{
    struct scaling *scaling = &core->scaling;

    for_each_pool_job (job, core) {
        if (job->state == POOL_JOB_QUEUED)
            pool_jobs_cancel(core, job);
    }
    if (pool_jobs_are_withdrawn(core)) {
        scaling->close_deadline = 0;
    } else if (!scaling->close_deadline) {
        scaling->close_deadline = core->time.now + CLOSE_PATIENCE_MS;
        scaling->cancel_at = 0;
    } else if (is_due(&core->time, scaling->close_deadline)) {
        scaling->close_deadline = 0;
        scaling->has_given_up = true;
        actions_say(core->out,
                    "warning: Slurm's controller does not answer, so jobs named %s may be left in "
                    "the queue; each ends as soon as it starts",
                    core->config.pool_job_name);
    }
}

void pool_jobs_advance(struct core *core)
{
    for_each_pool_job (job, core) {
        if (job->state == POOL_JOB_CALLED)
            follow_allocation(core, job);
    }
    if (core->scaling.is_closed)
        withdraw(core);
    cancel_marked_jobs(core);
}
