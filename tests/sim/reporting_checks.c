/* What must hold of the questions to nodes, the report, the closing line and the last stacks. */
#include <string.h>

#include "world.h"

enum {
    VIEW_WITHIN_MS = 1000,
    STACKS_WITHIN_MS = 16000,
    STACKS_LEAD_MS = 35000,
};

/* Returns how often the node has that question, or NULL if the message has nothing to do with one.
 */
static int *times_asked(struct machine *machine, enum message_type type)
{
    static const enum message_type pairs[][2] = {{MESSAGE_MEASURE, MESSAGE_MEASURED},
                                                 {MESSAGE_SAMPLE, MESSAGE_SAMPLED},
                                                 {MESSAGE_LOOK, MESSAGE_LOOKED},
                                                 {MESSAGE_TAKE_STACKS, MESSAGE_STACKS}};

    for (size_t i = 0; i < LENGTH(pairs); i++) {
        if (type == pairs[i][0] || type == pairs[i][1])
            return &machine->seen.questions[i];
    }
    return NULL;
}

void reporting_check_event(const struct event *event)
{
    int *asked = event->type == EVENT_AGENT_SAID
                     ? times_asked(machine_of(event->id), event->message->type)
                     : NULL;

    if (asked)
        *asked = 0;
    if (asked && event->message->type == MESSAGE_STACKS)
        machine_of(event->id)->seen.stacks_at = world.core.time.now;
    if (event->type == EVENT_REQUEST_MADE) {
        world.callers[event->id].asked_at = world.core.time.now;
        world.callers[event->id].found_ready = world.seen.ready;
    }
    if (event->type == EVENT_REPORT_WRITTEN)
        world.seen.is_writing = false;
}

/* The core's time when a request came is known only to within a tick. */
static void check_result(const struct caller *caller)
{
    enum message_type type = caller->request.type;
    int64_t waited = world.core.time.now - caller->asked_at - SUSPENDED_AFTER_MS;

    require(waited <= (type == MESSAGE_GET_STACKS ? STACKS_WITHIN_MS : VIEW_WITHIN_MS),
            "a node that does not answer holds up the rest");
    if (type != MESSAGE_GET_STACKS || world.seen.faults || world.suspended || world.job_count > 1 ||
        OWN_JOB->is_cancelled || caller->request.get_stacks.nodes.count > 0)
        return;
    for_each_machine (machine, OWN_JOB)
        require(!caller->found_ready || machine->seen.stacks_at >= caller->asked_at ||
                    !node_is_alive(machine->node),
                "a sound node's stacks are left out");
}

static void check_outcome(void)
{
    const struct job *job = OWN_JOB;
    enum outcome outcome = world.seen.written_outcome;

    require(outcome != OUTCOME_RUNNING, "the last report says that the job runs");
    require(outcome != OUTCOME_COMPLETED || (job->command_status == 0 && !world.core.has_failed),
            "the report calls a failure completed");
    require((outcome != OUTCOME_TIMEOUT && outcome != OUTCOME_INTERRUPTED) || job->was_signalled,
            "the report blames a signal that never came");
    require(outcome != OUTCOME_TIMEOUT || job->end || job->grace_end,
            "a job with no time limit times out");
    require(outcome != OUTCOME_REQUEUED || world.seen.ended_for_requeue,
            "the report claims a requeue");
}

static void check_exit(void)
{
    const struct config *config = &world.core.config;

    for_each_job (job) {
        for_each_machine (machine, job)
            require(machine->seen.has_departed == machine->seen.reported,
                    "the report has a node that never came, or never left");
    }
    require(world.seen.usage || !config->says_usage || !world.seen.ready ||
                world.seen.stopped_at < SECONDS(62),
            "the closing line is missing");
    if (!config->writes_report || world.seen.gave_up_report)
        return;
    require(!world.seen.is_writing && world.seen.has_written_end,
            "the leader exits without its last report");
    check_outcome();
}

static void check_order(struct machine *machine, enum message_type type)
{
    int *asked = times_asked(machine, type);

    require(!asked || ++*asked == 1, "questions pile up for a node that does not answer");
}

void reporting_check_action(const struct action *action)
{
    struct machine *machine;

    switch (action->type) {
    case ACTION_SAY:
        world.seen.gave_up_report |= strstr(action->text, "the report may be missing") != NULL;
        break;
    case ACTION_ORDER:
        check_order(machine_of(action->id), action->message.type);
        break;
    case ACTION_ANSWER:
        if (action->message.type == MESSAGE_RESULT)
            check_result(&world.callers[action->id]);
        break;
    case ACTION_NOTE_DEPARTURE:
        machine = machine_of(action->id);
        require(!machine->seen.has_departed, "a node leaves twice");
        require(!action->number || world.seen.faults || OWN_JOB->is_cancelled,
                "a node is lost with no fault");
        machine->seen.has_departed = true;
        break;
    case ACTION_CLOSE_PROXY:
        world.seen.stopped_at = world.core.time.now;
        break;
    case ACTION_SAVE_STACKS:
        require(world.suspended || OWN_JOB->grace_end ||
                    (OWN_JOB->end && OWN_JOB->end - world.now <= STACKS_LEAD_MS),
                "stacks are saved long before the time limit");
        break;
    case ACTION_SAY_USAGE:
        require(world.core.config.says_usage && !world.seen.usage && !what_runs_on_nodes(),
                "the closing line is unwanted, repeated, or lacks the last samples");
        world.seen.usage = true;
        break;
    case ACTION_WRITE_REPORT:
        require(world.core.config.writes_report && !world.seen.is_writing,
                "a report is unwanted, or written twice at once");
        world.seen.is_writing = true;
        world.seen.has_written_end = world.seen.ending && !what_runs_on_nodes();
        world.seen.written_outcome = world.core.reporting.outcome;
        break;
    case ACTION_EXIT:
        check_exit();
        break;
    default:
        break;
    }
}
