/* Ray's processes on this node: all the agent's descendants, with launch.py at the top. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/container_entry.h"
#include "agent/node_env.h"
#include "agent/state.h"
#include "ray/folder.h"
#include "ray/release.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/oom.h"
#include "util/process.h"
#include "util/procfs.h"
#include "util/tcp_table.h"

#define MESSAGE_MARK "@sray "
enum {
    LOOK_EVERY_MS = 20,
    UNKILLABLE_AFTER_MS = 10000
};

/* `message` is launch.py's own, to which this adds what the agent knows. */
static void on_prepared(struct agent *agent, struct message message)
{
    struct daemons *daemons = &agent->daemons;

    strv_clear(&daemons->env);
    strv_add_all(&daemons->env, message.prepared.env.items);
    node_env_publish(agent, daemons->node_env);
    message.prepared.load_ms = clock_ms() - daemons->launched_at;
    message.prepared.has_tokens = release_has_tokens(message.prepared.ray);
    if (!agent->is_head)
        message.prepared.env = (struct strv){0};
    link_send(agent->link, &message);
}

static void on_started(struct agent *agent, const struct message *message)
{
    int gcs_port = agent->daemons.gcs_port;

    if (gcs_port && !tcp_port_is_ours(gcs_port)) {
        agent_report(agent, MESSAGE_FAILED, "the GCS does not hold port %d; submit the job again",
                     gcs_port);
        return;
    }
    strv_clear(&agent->daemons.output.tail); /* Ray's greeting explains no later failure */
    agent->daemons.has_started = true;
    packages_move_to_disk(agent);
    link_send(agent->link, message);
}

static void on_daemon_died(struct agent *agent, struct message message)
{
    AUTO_FREE char *how = process_describe((int)message.daemon_died.status);
    AUTO_FREE char *text =
        format("%s %s%s", message.daemon_died.name, how, message.daemon_died.text);

    message.daemon_died.text = text;
    link_send(agent->link, &message);
}

static void on_message(struct agent *agent, const struct message *message)
{
    if (agent->state != AGENT_RUNS_RAY)
        return;
    if (message->type == MESSAGE_GIVING_UP)
        message_keep(&agent->daemons.giving_up, message);
    else if (message->type == MESSAGE_DRIVER)
        drivers_send_settings(agent, message);
    else if (message->type == MESSAGE_PREPARED)
        on_prepared(agent, *message);
    else if (message->type == MESSAGE_STARTED)
        on_started(agent, message);
    else if (message->type == MESSAGE_DAEMON_DIED)
        on_daemon_died(agent, *message);
    else
        link_send(agent->link, message);
}

static bool on_line(void *context, const char *line)
{
    struct agent *agent = context;

    if (!starts_with(line, MESSAGE_MARK)) {
        (void)dprintf(agent->daemons.log, "%s\n", line); /* a full disk is Ray's to report */
        return true;
    }
    AUTO_MESSAGE struct message message;
    if (message_parse(&message, line + strlen(MESSAGE_MARK)))
        on_message(agent, &message);
    return false;
}

static char *describe_end(const struct message *last, int status)
{
    if (last->type && !last->giving_up.died)
        return copy(last->giving_up.text);

    AUTO_FREE char *how = process_describe(last->type ? (int)last->giving_up.status : status);
    return format("%s %s", last->type ? last->giving_up.text : "the command that starts Ray", how);
}

/* Returns the end of their output, to be freed. */
static char *close_files(struct daemons *daemons)
{
    char *output = lines_close(&daemons->output);

    close_fd(&daemons->orders);
    close_fd(&daemons->log);
    return output;
}

static void on_launcher_ended(void *context, int status)
{
    struct agent *agent = context;
    const struct message *last = &agent->daemons.giving_up;
    AUTO_FREE char *output = close_files(&agent->daemons), *cause = describe_end(last, status);
    bool ran_out = oom_kill_count() > agent->daemons.oom_kills;
    AUTO_FREE char *problem = disk_problem(agent);
    AUTO_FREE char *text =
        format("%s%s%s%s%s", cause, ran_out ? ": the job ran out of memory here; raise --mem" : "",
               problem ? ": " : "", problem ? problem : "",
               last->giving_up.errors ? last->giving_up.errors : output);

    disk_warn_of_full_shm(agent);
    if (agent->daemons.is_draining && last->giving_up.died && last->giving_up.status == 0) {
        agent_take(agent, INPUT_LAUNCHER_ENDED, &(struct message){.type = MESSAGE_DRAINED});
        return;
    }
    agent_take(agent, INPUT_LAUNCHER_ENDED,
               &(struct message){MESSAGE_FAILED,
                                 .failed = {text, .for_good = problem, .slow = last->giving_up.slow,
                                            .exposed = last->giving_up.exposed}});
}

static bool open_files(struct agent *agent, int orders[2])
{
    AUTO_FREE char *log = format("%s/" FOLDER_START_LOG, agent->job_folder);
    AUTO_FREE char *link = format("%s/" FOLDER_KEEP_LOGS, agent->job_folder);

    agent->daemons.log = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (agent->daemons.log >= 0 && (symlink(agent->logs, link) == 0 || errno == EEXIST) &&
        pipe2(orders, O_CLOEXEC) == 0)
        return true;
    agent_report(agent, MESSAGE_FAILED, "cannot write in %s: %s", agent->job_folder,
                 strerror(errno));
    close_fd(&agent->daemons.log);
    return false;
}

static void report_missing_program(struct agent *agent, const char *program, int error)
{
    const json_t *client_env = agent->daemons.order.prepare.client_env;

    if (agent->container.entry) {
        agent_report(agent, MESSAGE_FAILED, "cannot run %s: %s; " ENROOT_ADVICE, program,
                     strerror(error));
        return;
    }
    if (json_object_get(client_env, "python_option") && text_is(client_env, "python", program)) {
        agent_report(
            agent, MESSAGE_FAILED,
            "cannot run %s: %s; --ray-python=%s must be the path of an interpreter, a venv "
            "or a conda environment on every node",
            program, strerror(error), get_text(client_env, "python_option"));
        return;
    }
    agent_report(agent, MESSAGE_FAILED,
                 "cannot run %s: %s; every node needs Ray at the same path, or a --ray-setup=FILE "
                 "that provides it",
                 program, strerror(error));
}

void daemons_launch(struct agent *agent, const struct message *order)
{
    struct daemons *daemons = &agent->daemons;
    AUTO_STRV struct strv argv = {0};
    int orders[2];

    if (!agent->interface || daemons->launcher.pid || !containers_are_ready(agent, order))
        return;
    message_clear(&daemons->giving_up);
    message_clear(&daemons->order);
    json_decref(daemons->node_env);
    strv_clear(&daemons->env);
    *daemons = (struct daemons){.oom_kills = oom_kill_count(), .launched_at = clock_ms()};
    daemons->order = message_copy(order);
    sigterm_prepare(agent);
    daemons->node_env = node_env_build(agent, &argv);
    if (!daemons->node_env)
        return;

    AUTO_STRV struct strv env = get_strv(daemons->node_env, "env");
    const char *directory = node_env_enter(daemons->node_env, &argv, &env);
    if (!directory)
        agent_report(agent, MESSAGE_FAILED, "cannot write in %s: %s", agent->job_folder,
                     strerror(errno));
    if (!directory || !open_files(agent, orders))
        return;

    int output = lines_open(&daemons->output, on_line, agent);
    pid_t pid = process_start(&(struct launch){
        .argv = argv.items,
        .env = &env,
        .directory = directory,
        .limits = json_object_get(daemons->node_env, "limits"),
        .input = orders[0],
        .output = output,
        .errors = output,
        .detached = true,
        .many_descriptors = true,
    });
    close_fd(&output);
    close_fd(&orders[0]);
    daemons->orders = orders[1];
    if (pid > 0) {
        child_watch(&daemons->launcher, pid, on_launcher_ended, agent);
        disk_watch_start(agent);
        return;
    }
    report_missing_program(agent, argv.items[0], errno);
    free(close_files(daemons));
}

void daemons_order(struct agent *agent, const struct message *order)
{
    struct daemons *daemons = &agent->daemons;
    json_auto_t *record = message_to_record(order);
    AUTO_FREE char *text = record_encode(record);

    if (order->type == MESSAGE_START)
        daemons->gcs_port = (int)order->start.gcs_port;
    daemons->is_draining |= order->type == MESSAGE_DRAIN_NODE;
    if (agent->state == AGENT_RUNS_RAY && daemons->launcher.pid)
        (void)dprintf(daemons->orders, "%s\n", text); /* if it has died, its end is reported */
}

/* Returns how many there are. */
static size_t signal_daemons(const struct agent *agent, int number)
{
    struct pids pids = procfs_descendants(getpid());
    size_t count = pids.count;

    pids.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!container_owns(&agent->container, pids.items[i]))
            pids.items[pids.count++] = pids.items[i];
    }
    return pids_signal(pids, number);
}

static void look_for_survivors(void *context)
{
    struct agent *agent = context;
    struct daemons *daemons = &agent->daemons;
    int64_t overdue = clock_ms() - daemons->kill_at;
    size_t living = signal_daemons(agent, overdue >= 0 ? SIGKILL : 0);

    if ((living > 0 || daemons->launcher.pid) && overdue < UNKILLABLE_AFTER_MS) {
        timer_start(&daemons->reaping, LOOK_EVERY_MS, look_for_survivors, agent);
        return;
    }
    if (living > 0)
        agent_report(agent, MESSAGE_WARNING, "%zu of Ray's processes outlived SIGKILL", living);
    agent_take(agent, INPUT_ALL_ENDED, &(struct message){0});
}

void daemons_end(struct agent *agent, int64_t grace_ms)
{
    struct daemons *daemons = &agent->daemons;

    daemons->kill_at = clock_ms() + grace_ms;
    signal_daemons(agent, SIGTERM);
    timer_start(&daemons->reaping, 0, look_for_survivors, agent);
}
