/* When Slurm is asked about the jobs. One listing covers them all, so that their number costs the
 * controller nothing. */
#include "core/parts.h"

enum {
    LIST_EVERY_MS = 60000, /* each squeue makes two requests: for the jobs, and the partitions */
    SOONEST_AGAIN_MS = 5000,
};

void listing_want_in(struct core *core, int64_t delay_ms)
{
    struct listing *listing = &core->listing;
    int64_t earliest = listing->serial ? listing->asked_at + SOONEST_AGAIN_MS : 0;
    int64_t wanted = core->time.now + delay_ms;

    listing->wanted_at = sooner(listing->wanted_at, earliest > wanted ? earliest : wanted);
}

void listing_want_now(struct core *core)
{
    core->listing.wanted_at = core->time.now;
}

const struct listed_job *listing_find(const struct event *listed, uint32_t id)
{
    for (int64_t i = 0; i < listed->number; i++) {
        if (listed->jobs[i].id == id)
            return &listed->jobs[i];
    }
    return NULL;
}

void listing_on_answer(struct core *core, const struct event *listed)
{
    core->listing.is_awaited = false;
    core->listing.next_at = core->time.now + LIST_EVERY_MS;
    for (size_t i = 0; i < core->allocation_count; i++) {
        struct allocation *allocation = core->allocations[i];
        const struct listed_job *job =
            allocation->state <= ALLOCATION_JOINED ? listing_find(listed, allocation->job) : NULL;

        if (!job || job->state != LISTED_RUNNING)
            continue;
        allocation->end = job->left_ms < 0 ? 0 : core->time.now + job->left_ms;
        allocation->is_preempted = job->is_preempted;
    }
}

static bool has_any_job_to_follow(const struct core *core)
{
    if (core->requeue.state == REQUEUE_UNWARNED || core->requeue.state == REQUEUE_WARNED ||
        core->last_stacks.is_near_limit)
        return true;
    if (core->state >= CLUSTER_STOPPING)
        return false;
    for (size_t i = 1; i < core->allocation_count; i++) {
        if (core->allocations[i]->state <= ALLOCATION_JOINED &&
            core->allocations[i]->job != own_allocation(core)->job)
            return true;
    }
    return core->scaling.pool_count > 0;
}

int64_t listing_deadline(const struct core *core)
{
    return core->listing.is_awaited ? 0 : sooner(core->listing.next_at, core->listing.wanted_at);
}

void listing_advance(struct core *core)
{
    struct listing *listing = &core->listing;

    if (listing->serial == 0 && !listing->next_at)
        listing->next_at = core->time.now + LIST_EVERY_MS;
    if (!is_due(&core->time, listing_deadline(core)))
        return;
    listing->wanted_at = 0;
    listing->next_at = core->time.now + LIST_EVERY_MS;
    if (!has_any_job_to_follow(core))
        return;
    listing->serial++;
    listing->asked_at = core->time.now;
    listing->is_awaited = true;
    actions_add(core->out, ACTION_LIST_JOBS, 0);
}
