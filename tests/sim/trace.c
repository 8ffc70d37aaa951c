/* One line for each thing that happens. "<" marks an event into a job's core, and ">" an action.
 * Ticks and samples are left out. */
#include <inttypes.h>
#include <stdlib.h>

#include "world.h"

#define NAME(name) #name,

void trace(const char *pattern, ...)
{
    va_list arguments;

    if (!world.trace)
        return;
    va_start(arguments, pattern);
    AUTO_FREE char *line = vformat(pattern, arguments);
    va_end(arguments);
    /* Whoever closes the file looks at ferror(). */
    (void)fprintf(world.trace, "%9.3f  %s\n", (double)(world.now + world.suspended) / 1000, line);
}

static void add_flag(char **line, bool is_set, const char *name)
{
    if (is_set)
        append(line, " %s", name);
}

static void add_message(char **line, const struct message *message)
{
    append(line, " %s", message_name(message->type));
    if (message->type == MESSAGE_FAILED) {
        add_flag(line, message->failed.for_good, "for-good");
        add_flag(line, message->failed.slow, "slow");
        add_flag(line, message->failed.exposed, "exposed");
        append(line, ": %s", message->failed.text);
    } else if (message->type == MESSAGE_ACTIVITY) {
        add_flag(line, message->activity.is_gcs_silent, "gcs-silent");
        add_flag(line, message->activity.error, "error");
        add_flag(line, message->activity.is_busy, "busy");
        add_flag(line, message->activity.running_jobs.count, "jobs");
        add_flag(line, message->activity.dead_nodes.count, "dead-nodes");
    } else if (message->type == MESSAGE_WARNING) {
        append(line, ": %s", message->warning.text);
    }
}

enum subject {
    NOBODY,
    A_NODE,
    AN_ALLOCATION,
    A_REQUEST
};

static void trace_line(const struct job *job, char mark, const char *type, enum subject subject,
                       const struct action *details)
{
    AUTO_FREE char *line = format("%u %c %s", job->id, mark, type);

    if (subject == A_NODE)
        append(&line, " %s", world.core.nodes[details->id]->name);
    else if (subject == AN_ALLOCATION && job == OWN_JOB)
        append(&line, " %u", job_of(details->id)->id);
    else if (subject == A_REQUEST)
        append(&line, " #%zu", details->id);
    if (details->number)
        append(&line, " %" PRId64, details->number);
    if (details->message.type != MESSAGE_UNKNOWN)
        add_message(&line, &details->message);
    else if (details->text)
        append(&line, " %s", details->text);
    trace("%s", line);
}

/* events.h lists both kinds by what their id means. */
void trace_event(const struct job *job, const struct event *event)
{
    static const char *const names[] = {EVENTS(NAME)};
    enum event_type type = event->type;

    if (!world.trace || type == EVENT_TICK ||
        (event->message && event->message->type == MESSAGE_SAMPLED))
        return;

    struct action details = {.id = event->id, .number = event->number, .text = (char *)event->text};
    if (event->message)
        details.message = *event->message;
    trace_line(job, '<', names[type],
               type <= EVENT_LOG_STORED     ? A_NODE
               : type <= EVENT_PEER_GONE    ? AN_ALLOCATION
               : type <= EVENT_REQUEST_GONE ? A_REQUEST
                                            : NOBODY,
               &details);
}

void trace_action(const struct job *job, const struct action *action)
{
    static const char *const names[] = {ACTIONS(NAME)};
    enum action_type type = action->type;

    if (world.trace && type == ACTION_EXIT) {
        trace("%u > EXIT %" PRId64, job->id, action->number);
    } else if (world.trace && type != ACTION_ADD_NODE && action->message.type != MESSAGE_SAMPLE) {
        trace_line(job, '>', names[type],
                   type == ACTION_SAY              ? NOBODY
                   : type <= ACTION_NOTE_DEPARTURE ? A_NODE
                   : type <= ACTION_FORGET         ? AN_ALLOCATION
                   : type == ACTION_ANSWER         ? A_REQUEST
                                                   : NOBODY,
                   action);
    }
}
