/* Ray's own view, which the head is asked for: which nodes are dead, whether there is work, and
 * whether the jobs that were submitted to Ray have ended. */
#include "core/parts.h"
#include "util/units.h"

enum {
    ASK_EVERY_MS = 10000,
    ASK_ABOUT_JOBS_EVERY_MS = 1000,
    ASKS_PER_IDLE_TIMEOUT = 10,
    ASK_PATIENCE_MS = 20000,
    GCS_PATIENCE_S = 90, /* longer than Ray's own, for a node */
    JOBS_PATIENCE_MS = 30000,
    EXIT_PATIENCE_MS = 20000,
    JOBS_NAMED = 5,
};

/* Of all the allocations; 0 if none has one. */
static int64_t shortest_idle_timeout(const struct core *core)
{
    int64_t shortest = 0;

    for (size_t i = 0; i < core->allocation_count; i++) {
        if (core->allocations[i]->state == ALLOCATION_JOINED)
            shortest = sooner(shortest, core->allocations[i]->offer.idle_timeout.ms);
    }
    return shortest;
}

static void ask_again_later(struct core *core)
{
    int64_t pause = sooner(ASK_EVERY_MS, shortest_idle_timeout(core) / ASKS_PER_IDLE_TIMEOUT);

    core->monitor.deadline = 0;
    core->monitor.next_at =
        core->time.now + (core->state == CLUSTER_AWAITING_JOBS ? ASK_ABOUT_JOBS_EVERY_MS : pause);
}

/* For when the cluster's state or its allocations have changed. */
void monitor_restart(struct core *core)
{
    struct monitor *monitor = &core->monitor;

    if (core->state == CLUSTER_AWAITING_JOBS && !monitor->jobs_serial) {
        monitor->jobs_serial = monitor->serial + 1;
        monitor->jobs_heard_at = monitor->next_at = core->time.now;
        monitor->deadline = 0;
    } else if (!monitor->deadline) {
        int64_t planned = monitor->next_at;

        ask_again_later(core);
        monitor->next_at = sooner(monitor->next_at, planned);
    }
}

/* An answer can be long on its way, so it shows idleness only up to `known_until`. */
static void end_what_is_idle(struct core *core, bool is_busy, int64_t known_until)
{
    if (is_busy || requests_have_running_command(core))
        core->monitor.idle_since = core->time.now;

    for (size_t i = 0; i < core->allocation_count; i++) {
        struct allocation *allocation = core->allocations[i];
        struct limit limit = allocation->offer.idle_timeout;

        if (allocation->state != ALLOCATION_JOINED || allocation->is_released || limit.ms == 0 ||
            known_until - core->monitor.idle_since < limit.ms ||
            known_until - allocation->joined_at < limit.ms)
            continue;

        AUTO_FREE char *why = format("Ray has been idle for %s", limit.text);
        allocation->is_released = true;
        if (allocation == own_allocation(core)) {
            requeue_forgo(core);
            cluster_shut_down(core, why);
        } else {
            actions_send(core->out, ACTION_TELL, allocation->id, MESSAGE_RELEASE, why);
        }
    }
}

/* A server never ends by itself, so the user must learn which job it is, and the way out. */
static void announce_wait(struct core *core, const struct strv *ids)
{
    AUTO_FREE char *names = strv_join_some(ids, JOBS_NAMED);
    AUTO_FREE char *id = ids->count == 1 ? shell_quote(ids->items[0]) : copy("ID");

    actions_say(core->out,
                "the command has ended; waiting for %s submitted to Ray: %s. To stop one, run "
                "`sray exec --job %s ray job stop --no-wait %s`",
                count_text((int64_t)ids->count, "job").text, names, core->config.name, id);
}

static void follow_jobs(struct core *core, const struct strv *running, const struct strv *failed)
{
    struct monitor *monitor = &core->monitor;

    monitor->jobs_heard_at = core->time.now;
    monitor->have_jobs_ended = running->count == 0;
    if (running->count > 0 && monitor->awaited_jobs.count == 0)
        announce_wait(core, running);
    for (size_t i = 0; i < running->count; i++) {
        if (!strv_contains(&monitor->awaited_jobs, running->items[i]))
            strv_add(&monitor->awaited_jobs, running->items[i]);
    }
    for (size_t i = 0; i < failed->count && monitor->have_jobs_ended; i++) {
        if (strv_contains(&monitor->awaited_jobs, failed->items[i])) {
            actions_say(core->out, "the submitted job %s failed", failed->items[i]);
            core->command.status = 1;
        }
    }
}

/* A cluster that cannot say is never taken for idle. */
static void on_no_news(struct core *core, const char *why)
{
    core->monitor.idle_since = core->time.now;
    if (core->state == CLUSTER_AWAITING_JOBS &&
        core->time.now - core->monitor.jobs_heard_at >= JOBS_PATIENCE_MS) {
        cluster_fail(core, "%s: cannot tell whether jobs submitted to Ray have finished (%s)",
                     head_of(core)->name, why);
    }
}

static void on_silence(struct core *core, const char *who)
{
    struct monitor *monitor = &core->monitor;
    AUTO_FREE char *why = format("%s does not answer", who);

    if (!monitor->silent_since) {
        monitor->silent_since = core->time.now;
        actions_say(core->out, "warning: %s: %s; the cluster fails unless it does within %d s",
                    head_of(core)->name, why, GCS_PATIENCE_S);
    } else if (core->time.now - monitor->silent_since >= GCS_PATIENCE_S * INT64_C(1000)) {
        node_fail(
            core, head_of(core),
            (struct failure){.text = format("%s; it is frozen, or the node is overloaded", why)});
    }
    monitor->idle_since = monitor->jobs_heard_at = core->time.now;
}

/* A raylet that has drained leaves the GCS first, and its agent says so only once it has exited. */
static bool may_be_exiting(const struct core *core, struct node *node)
{
    bool is_draining = node->drain != DRAIN_NONE || core->requeue.state >= REQUEUE_WARNED;

    if (!is_draining || node == head_of(core) || node->is_cut_off)
        return false;
    if (!node->left_gcs_at)
        node->left_gcs_at = core->time.now;
    return core->time.now - node->left_gcs_at < EXIT_PATIENCE_MS;
}

/* An answer to a question from before a node last started is about its earlier raylet. */
static void fail_dead_nodes(struct core *core, const struct strv *dead, int64_t serial)
{
    for (size_t i = 0; i < dead->count; i++) {
        struct node *node = node_of_key(core, dead->items[i]);

        if (!node || node->state != NODE_RUNNING || serial <= node->running_since ||
            may_be_exiting(core, node))
            continue;
        node_fail(
            core, node,
            (struct failure){
                .text = copy(node->is_cut_off
                                 ? "lost touch, and so has Ray; the node or its network is down"
                                 : "its raylet stopped answering Ray; it is frozen, or the "
                                   "node is overloaded"),
                .is_for_good = node->is_cut_off});
    }
}

void monitor_on_activity(struct core *core, const struct message *message)
{
    struct monitor *monitor = &core->monitor;
    const char *error = message->activity.error;

    if (!core_is_serving(core))
        return;
    if (message->activity.serial == monitor->serial && monitor->deadline)
        ask_again_later(core);
    if (core->recovery.awaited > 0) /* which has its own deadline */
        return;
    if (message->activity.is_gcs_silent) {
        on_silence(core, "Ray's GCS");
        return;
    }
    if (monitor->silent_since)
        actions_say(core->out, "%s answers again", head_of(core)->name);
    monitor->silent_since = 0;
    fail_dead_nodes(core, &message->activity.dead_nodes, message->activity.serial);

    if (message->activity.has_dashboard_died && core->dashboard == DASHBOARD_WANTED) {
        core->dashboard = DASHBOARD_GONE;
        node_warn(core, head_of(core),
                  "the dashboard has died, so `ray job` and `ray list` no longer work; tasks and "
                  "submitted jobs go on");
    }
    if (error && core->state == CLUSTER_READY) {
        AUTO_FREE char *text = format("cannot tell whether Ray is idle (%s)", error);

        node_warn(core, head_of(core), text);
    }
    if (error) {
        on_no_news(core, error);
    } else if (core->state == CLUSTER_READY) {
        end_what_is_idle(core,
                         !core->has_services || message->activity.is_busy ||
                             message->activity.running_jobs.count > 0,
                         monitor->asked_at);
    } else if (message->activity.serial >= monitor->jobs_serial) {
        follow_jobs(core, &message->activity.running_jobs, &message->activity.failed_jobs);
    }
}

static void ask(struct core *core)
{
    struct message *question = node_order(core, head_of(core), MESSAGE_ASK);

    question->ask.serial = ++core->monitor.serial;
    question->ask.about_work = core->state == CLUSTER_READY && shortest_idle_timeout(core) > 0;
    core->monitor.asked_at = core->time.now;
    core->monitor.next_at = 0;
    core->monitor.deadline = core->time.now + ASK_PATIENCE_MS;
}

void monitor_advance(struct core *core)
{
    struct monitor *monitor = &core->monitor;

    if (core->state >= CLUSTER_STOPPING)
        monitor->next_at = monitor->deadline = 0;
    if (is_due(&core->time, monitor->deadline)) {
        ask_again_later(core);
        on_silence(core, "the head");
    }
    if (!is_due(&core->time, monitor->next_at))
        return;
    if (core_is_serving(core) && head_of(core)->state == NODE_RUNNING) {
        ask(core);
        return;
    }
    ask_again_later(core);
    end_what_is_idle(core, core->state != CLUSTER_WAITING, core->time.now);
}
