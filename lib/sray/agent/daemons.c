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
#include "agent/node_env.h"
#include "agent/state.h"
#include "ray/folder.h"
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
    DISK_EVERY_MS = 15000,
    UNKILLABLE_AFTER_MS = 10000
};

/* Ray does not notice: it waits for ever for workers that cannot open their logs. */
static void look_at_disk(void *context)
{
    struct agent *agent = context;

    if (!agent->daemons.is_wanted)
        return;
    if (free_space(agent->folder) > 0) {
        timer_start(&agent->disk_watch, DISK_EVERY_MS, look_at_disk, agent);
        return;
    }
    json_t *report = message_with_text(
        MESSAGE_FAILED,
        "the disk of %s is full; free some of it, or ask your admin for another tmpdir=",
        agent->folder);
    put_flag(report, "leaving", true);
    channel_send(agent->channel, report);
}

static void on_message(struct agent *agent, json_t *message)
{
    struct daemons *daemons = &agent->daemons;
    enum message_type type = message_type(message);

    if (type == MESSAGE_FAILED) {
        json_decref(daemons->failure);
        daemons->failure = json_incref(message);
    } else if (type == MESSAGE_STARTED && daemons->gcs_port &&
               !tcp_port_is_ours(daemons->gcs_port)) {
        agent_report(agent, MESSAGE_FAILED, "the GCS does not hold port %d; submit the job again",
                     daemons->gcs_port);
    } else if (type == MESSAGE_DRIVER) {
        json_auto_t *answer = driver_settings(agent, message);

        daemons_order(agent, answer);
    } else if (daemons->is_wanted) {
        if (type == MESSAGE_PREPARED) {
            strv_clear(&daemons->env);
            daemons->env = get_strv(message, "env");
            put_number(message, "load_ms", clock_ms() - daemons->launched_at);
            node_env_publish(agent, daemons->node_env);
        }
        if (type == MESSAGE_STARTED) {
            strv_clear(&daemons->output.tail); /* Ray's greeting explains no later failure */
            packages_move_to_disk(agent);
        }
        channel_send(agent->channel, json_incref(message));
    }
}

static bool on_line(void *context, const char *line)
{
    struct agent *agent = context;

    if (!starts_with(line, MESSAGE_MARK)) {
        (void)dprintf(agent->daemons.log, "%s\n", line); /* a full disk is Ray's to report */
        return true;
    }
    line += strlen(MESSAGE_MARK);

    json_auto_t *message = record_decode(line, strlen(line));
    if (message)
        on_message(agent, message);
    return false;
}

static char *describe_end(const struct daemons *daemons, int status)
{
    const json_t *failure = daemons->failure;

    if (failure && !json_object_get(failure, "status"))
        return copy(get_text(failure, "text"));

    AUTO_FREE char *how = process_describe(failure ? (int)get_number(failure, "status") : status);
    return format("%s %s", failure ? get_text(failure, "text") : "the command that starts Ray",
                  how);
}

static void on_launcher_ended(void *context, int status)
{
    struct agent *agent = context;
    struct daemons *daemons = &agent->daemons;
    AUTO_FREE char *output = lines_close(&daemons->output);
    AUTO_FREE char *cause = describe_end(daemons, status);
    bool ran_out = oom_kill_count() > daemons->oom_kills;

    close_fd(&daemons->orders);
    close_fd(&daemons->log);
    if (daemons->is_wanted) {
        json_t *report =
            message_with_text(MESSAGE_FAILED, "%s%s%s", cause,
                              ran_out ? ": the job ran out of memory here; raise --mem" : "",
                              get_text_or(daemons->failure, "errors", output));

        put_flag(report, "slow", get_flag(daemons->failure, "slow"));
        put_flag(report, "exposed", get_flag(daemons->failure, "exposed"));
        channel_send(agent->channel, report);
    }
    daemons->is_wanted = false;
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
    const json_t *client_env = json_object_get(agent->daemons.order, "profile");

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

void daemons_prepare(struct agent *agent, json_t *order)
{
    struct daemons *daemons = &agent->daemons;
    AUTO_STRV struct strv argv = {0};
    int orders[2];

    if (!agent->interface || daemons->launcher.pid)
        return;
    json_decref(daemons->failure);
    json_decref(daemons->order);
    json_decref(daemons->node_env);
    strv_clear(&daemons->env);
    *daemons = (struct daemons){.oom_kills = oom_kill_count(), .launched_at = clock_ms()};
    daemons->order = json_incref(order);
    daemons->node_env = node_env_build(agent, order, &argv);
    if (!daemons->node_env || !open_files(agent, orders))
        return;

    AUTO_STRV struct strv env = get_strv(daemons->node_env, "env");
    int output = lines_open(&daemons->output, on_line, agent);
    pid_t pid = process_start(&(struct launch){
        .argv = argv.items,
        .env = &env,
        .directory = get_text(daemons->node_env, "directory"),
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
    daemons->is_wanted = pid > 0;
    if (pid > 0) {
        child_watch(&daemons->launcher, pid, on_launcher_ended, agent);
        timer_start(&agent->disk_watch, DISK_EVERY_MS, look_at_disk, agent);
        return;
    }
    report_missing_program(agent, argv.items[0], errno);
    on_launcher_ended(agent, 0);
}

void daemons_order(struct agent *agent, const json_t *order)
{
    struct daemons *daemons = &agent->daemons;
    AUTO_FREE char *text = record_encode(order);

    if (message_type(order) == MESSAGE_START)
        daemons->gcs_port = (int)get_number(order, "gcs_port");
    if (daemons->is_wanted)
        (void)dprintf(daemons->orders, "%s\n", text); /* if it has died, its end is reported */
}

static void look_for_survivors(void *context)
{
    struct agent *agent = context;
    struct daemons *daemons = &agent->daemons;
    int64_t overdue = clock_ms() - daemons->kill_at;
    size_t living = pids_signal(procfs_descendants(getpid()), overdue >= 0 ? SIGKILL : 0);

    if ((living > 0 || daemons->launcher.pid) && overdue < UNKILLABLE_AFTER_MS) {
        timer_start(&daemons->reaping, LOOK_EVERY_MS, look_for_survivors, agent);
        return;
    }
    if (living > 0)
        agent_report(agent, MESSAGE_WARNING, "%zu of Ray's processes outlived SIGKILL", living);
    daemons->on_halted(agent);
}

void daemons_halt(struct agent *agent, int64_t grace_ms, loop_fn *on_halted)
{
    struct daemons *daemons = &agent->daemons;

    daemons->is_wanted = false;
    daemons->on_halted = on_halted;
    daemons->kill_at = clock_ms() + grace_ms;
    pids_signal(procfs_descendants(getpid()), SIGTERM);
    timer_start(&daemons->reaping, 0, look_for_survivors, agent);
}
