/* Questions that go to many nodes at once. A node that is slow or frozen holds nobody up for longer
 * than the question's patience, and is not asked again until it has answered. */
#include "core/parts.h"

/* clang-format off */
static const struct {
    enum message_type order, answer;
    int64_t patience_ms;
} questions[QUESTION_COUNT] = {
    [QUESTION_SPILL]  = {MESSAGE_MEASURE,     MESSAGE_MEASURED, 2000},
    [QUESTION_USAGE]  = {MESSAGE_SAMPLE,      MESSAGE_SAMPLED,  0},
    [QUESTION_VIEW]   = {MESSAGE_LOOK,        MESSAGE_LOOKED,   700},
    [QUESTION_WORK]   = {MESSAGE_ASK_WORK,    MESSAGE_WORK,     700},
    [QUESTION_STACKS] = {MESSAGE_TAKE_STACKS, MESSAGE_STACKS,   15000},
};
/* clang-format on */

bool node_can_answer(const struct core *core, const struct node *node, enum question question)
{
    if (question == QUESTION_WORK)
        return node == head_of(core) && node->state == NODE_RUNNING && core_is_serving(core);
    if (question == QUESTION_SPILL)
        return node->state == NODE_RUNNING;
    return node->has_reported && node->has_agent && node_is_alive(node);
}

bool node_is_silent(const struct core *core, const struct node *node, enum question question)
{
    return node->asked_at[question] &&
           core->time.now >= node->asked_at[question] + questions[question].patience_ms;
}

struct poll poll_start(struct core *core, enum question question, const struct strv *names)
{
    struct node *node;

    for_each_node (node, core) {
        if (node->asked_at[question] || !node_can_answer(core, node, question) ||
            (names && names->count > 0 && !strv_contains(names, node->name)))
            continue;
        node->asked_at[question] = core->time.now;
        node_order(core, node, questions[question].order);
    }
    return (struct poll){question, .since = core->time.now};
}

bool polls_on_answer(struct node *node, enum message_type answer)
{
    for (enum question question = 0; question < QUESTION_COUNT; question++) {
        if (questions[question].answer == answer) {
            node->asked_at[question] = 0;
            return true;
        }
    }
    return false;
}

/* A node that a later poll has asked again has answered this one. */
int64_t poll_deadline(const struct core *core, struct poll *poll)
{
    for (; poll->since && poll->next < core->node_count; poll->next++) {
        const struct node *node = core->nodes[poll->next];
        int64_t asked_at = node->asked_at[poll->question];

        if (asked_at && asked_at <= poll->since && node_can_answer(core, node, poll->question) &&
            !node_is_silent(core, node, poll->question))
            return asked_at + questions[poll->question].patience_ms;
    }
    return 0;
}
