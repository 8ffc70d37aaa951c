/* recover=on: the head's GCS or raylet has died, and is started again in place. */
#include <string.h>

#include "core/parts.h"

static bool is_gcs(const char *daemon)
{
    return strcmp(daemon, DAEMON_GCS) == 0;
}

void recovery_on_death(struct core *core, const char *daemon, const char *cause)
{
    struct recovery *recovery = &core->recovery;
    struct node *head = head_of(core);

    if (!core_is_serving(core) || head->state != NODE_RUNNING ||
        recovery->restarts == RESTARTS_MAX || core->requeue.state >= REQUEUE_WARNED ||
        command_is_being_ended(&core->command, &core->time)) {
        node_fail(core, head, (struct failure){.text = copy(cause)});
        return;
    }
    actions_say(core->out, "warning: starting it again (%d of %d) on %s: %s", ++recovery->restarts,
                RESTARTS_MAX, head->name, cause);
    recovery->awaited++;
    recovery->deadline = core->time.now + own_allocation(core)->offer.start_timeout.ms;
    core->has_gcs &= !is_gcs(daemon);
    node_order(core, head, MESSAGE_RESTART_DAEMON)->restart_daemon.name =
        is_gcs(daemon) ? DAEMON_GCS : DAEMON_RAYLET;
}

void recovery_on_restart(struct core *core, const char *daemon)
{
    struct recovery *recovery = &core->recovery;
    struct node *head = head_of(core);

    if (recovery->awaited == 0 || head->state != NODE_RUNNING)
        return;
    if (--recovery->awaited == 0)
        recovery->deadline = 0;
    head->running_since = core->monitor.serial;
    if (is_gcs(daemon)) {
        core->has_gcs = core->must_advance_nodes = true;
        actions_say(core->out, "the GCS runs again; drivers, actors and running tasks go on");
    } else {
        actions_say(core->out,
                    "the raylet of %s runs again; the drivers, actors, tasks and objects that were "
                    "on that node are lost",
                    head->name);
    }
}

void recovery_advance(struct core *core)
{
    struct recovery *recovery = &core->recovery;

    if (!is_due(&core->time, recovery->deadline))
        return;
    recovery->awaited = 0;
    recovery->deadline = 0;
    node_fail(core, head_of(core),
              (struct failure){.text = format("Ray did not come back within %s",
                                              own_allocation(core)->offer.start_timeout.text)});
}
