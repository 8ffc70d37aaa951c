#include "slurm/remote.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "slurm/commands.h"
#include "slurm/job.h"
#include "slurm/steps.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/process.h"

struct crowd {
    struct child *children;
    size_t count, running;
    int status;
};

static json_t *share_of(const json_t *node)
{
    json_t *share = job_place_of(node);

    put_number(share, "gpus", get_number(node, "job_gpus"));
    put_text(share, "other_gres", get_text_or(node, "other_gres", NULL));
    return share;
}

/* Several of the cluster's jobs can have that node, and the one that came first is taken. */
static json_t *step_on(const json_t *status, const char *name)
{
    json_auto_t *nodes = list_new();
    const json_t *node;
    size_t i;

    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        if (text_is(node, "name", name) && !text_is(node, "state", "gone")) {
            list_add(nodes, share_of(node));
            return steps_plan(nodes);
        }
    }
    die_usage("the cluster has no node %s; `sray status` lists its nodes", name);
}

json_t *remote_steps(const json_t *status, bool all)
{
    json_auto_t *nodes = list_new();
    const json_t *node;
    size_t i;

    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        if ((all || get_flag(node, "head")) && !text_is(node, "state", "gone"))
            list_add(nodes, share_of(node));
    }
    return steps_plan(nodes);
}

static void on_ended(void *context, int status)
{
    struct crowd *crowd = context;

    crowd->running--;
    if (crowd->status == 0)
        crowd->status = status;
}

/* A terminal's signals have reached the children by themselves. */
static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct crowd *crowd = context;

    for (size_t i = 0; i < crowd->count && signal->ssi_code != SI_KERNEL; i++) {
        if (crowd->children[i].pid)
            (void)kill(crowd->children[i].pid,
                       (int)signal->ssi_signo); /* a child, so it is there */
    }
}

pid_t remote_start(const json_t *step, const struct remote *remote)
{
    bool is_in_slurm = get_number(step, "job") != 0;
    AUTO_STRV struct strv argv = is_in_slurm ? step_command(step) : (struct strv){0};
    AUTO_STRV struct strv env = slurm_environment();

    if (is_in_slurm) {
        strv_add(&argv, "--job-name=sray");
        strv_add(&argv, "--chdir=/");
        strv_add(&argv, remote->wants_terminal ? "--pty" : "--disable-status");
    }
    strv_add(&argv, process_self());
    strv_add(&argv, remote->arguments[0]);
    strv_addf(&argv, "%" PRId64, get_number(step, "job"));
    strv_add_all(&argv, remote->arguments + 1);

    pid_t pid =
        process_start(&(struct launch){.argv = argv.items,
                                       .env = &env,
                                       .input = remote->on_all_nodes ? FD_NULL : remote->input,
                                       .output = remote->output,
                                       .detached = remote->is_detached});
    if (pid < 0)
        die("cannot run %s: %s", argv.items[0], strerror(errno));
    return pid;
}

int remote_run(const json_t *status, const struct remote *remote)
{
    json_auto_t *steps =
        remote->node ? step_on(status, remote->node) : remote_steps(status, remote->on_all_nodes);
    static struct crowd crowd;
    AUTO_FREE struct child *children = allocate(json_array_size(steps) * sizeof(*children));
    const json_t *step;
    size_t i;

    crowd = (struct crowd){children, json_array_size(steps), json_array_size(steps), 0};
    loop_catch_signals(on_signal, &crowd);
    json_array_foreach (steps, i, step)
        child_watch(&children[i], remote_start(step, remote), on_ended, &crowd);
    while (crowd.running > 0)
        loop_step();
    crowd.count = 0;
    return crowd.status;
}
