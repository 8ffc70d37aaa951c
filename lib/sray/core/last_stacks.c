/* A job that meets its time limit has often hung, so its stacks are saved shortly before. */
#include "core/parts.h"

enum {
    TAKE_BEFORE_MS = 30000,
    CONFIRM_BEFORE_MS = 45000, /* with Slurm, since an admin may have given the job more time */
    FRESH_LISTING_MS = 60000,
};

void last_stacks_advance(struct core *core)
{
    struct last_stacks *last = &core->last_stacks;
    int64_t end = own_allocation(core)->end;

    /* With requeue=, the program is warned and ended before the limit. */
    if (!end || !core_is_serving(core) || core->is_ending || core->config.requeue_ms) {
        *last = (struct last_stacks){0};
    } else if (core->time.now < end - CONFIRM_BEFORE_MS) {
        *last = (struct last_stacks){.deadline = end - CONFIRM_BEFORE_MS};
    } else if (core->time.now < end - TAKE_BEFORE_MS && !last->poll.since) {
        if (!last->is_near_limit && core->time.now - core->listing.asked_at > FRESH_LISTING_MS)
            listing_want_in(core, 0);
        last->is_near_limit = true;
        last->deadline = end - TAKE_BEFORE_MS;
    } else if (!last->are_saved) {
        if (!last->poll.since)
            last->poll = poll_start(core, QUESTION_STACKS, NULL);
        last->is_near_limit = false;
        last->deadline = poll_deadline(core, &last->poll);
        last->are_saved = !last->deadline;
        if (last->are_saved)
            actions_add(core->out, ACTION_SAVE_STACKS, 0);
    }
}
