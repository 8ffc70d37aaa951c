#include "server/agent_steps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/agent.h"
#include "handover.h"
#include "proto/keys.h"
#include "slurm/commands.h"
#include "slurm/config.h"
#include "slurm/job_variables.h"
#include "slurm/pyxis.h"
#include "slurm/settings.h"
#include "slurm/steps.h"
#include "util/clock.h"
#include "util/env.h"
#include "util/hostlist.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

enum {
    PATIENCE_MS = 5000,
    RETRY_AFTER_MS = 2000
};

struct agent_step {
    struct agent_steps *steps;
    struct child child;
    struct lines output;
    uint32_t job;
    struct strv nodes, argv, env;
    struct timer retry;
    LIST_ENTRY(agent_step) link;
};

static void report_loss(const struct agent_step *member, const struct strv *nodes,
                        const char *output)
{
    AUTO_FREE char *why = format("sray's agent did not start%s", output);

    for (size_t i = 0; i < nodes->count && member->steps->on_loss; i++)
        member->steps->on_loss(member->steps->context, member->job, nodes->items[i], why);
}

/* srun lives on while any agent does, so one's early end shows only in a line such as
 * "srun: error: n[2-3]: tasks 1-2: Exited with exit code 2". */
static bool on_line(void *context, const char *line)
{
    static const char prefix[] = "srun: error: ";
    struct agent_step *member = context;
    const char *end = starts_with(line, prefix) ? strstr(line, ": task") : NULL;

    if (end && end > line + strlen(prefix)) {
        AUTO_FREE char *list =
            copy_part(line + strlen(prefix), (size_t)(end - line) - strlen(prefix));
        AUTO_FREE char *output = strv_join(&member->output.tail, "");
        AUTO_STRV struct strv nodes = {0};

        append(&output, "\n    %s", line);
        if (hostlist_expand(list, &nodes))
            report_loss(member, &nodes, output);
    }
    return true;
}

static void forget(struct agent_step *member)
{
    LIST_REMOVE(member, link);
    timer_stop(&member->retry);
    strv_clear(&member->nodes);
    strv_clear(&member->argv);
    strv_clear(&member->env);
    free(member);
}

static bool lacked_controller(const char *output)
{
    bool had_no_step =
        strstr(output, "Unable to confirm allocation") || strstr(output, "Unable to create step");

    /* A controller that has not heard from the nodes again says that of a step that asks for none.
     */
    return had_no_step && (slurm_lacked_controller(output) ||
                           strstr(output, "Memory required by task is not available"));
}

static void launch(void *context);

static void on_member_ended(void *context, int status)
{
    struct agent_step *member = context;
    struct agent_steps *steps = member->steps;
    AUTO_FREE char *output = lines_close(&member->output);

    if (status == 0 || !steps->on_loss || !lacked_controller(output) ||
        steps->retries_end < clock_ms()) {
        report_loss(member, &member->nodes, output);
        forget(member);
        return;
    }
    if (!steps->has_retried)
        say("waiting for Slurm's controller, to start the agents:%s", output);
    steps->has_retried = true;
    timer_start(&member->retry, RETRY_AFTER_MS, launch, member);
}

static void launch(void *context)
{
    struct agent_step *member = context;
    int output = lines_open(&member->output, on_line, member);
    pid_t pid = process_start(&(struct launch){.argv = member->argv.items,
                                               .env = &member->env,
                                               .input = FD_NULL,
                                               .output = output,
                                               .errors = output,
                                               .detached = true});

    if (pid < 0)
        die("cannot run %s: %s", member->argv.items[0], strerror(errno));
    close_fd(&output);
    child_watch(&member->child, pid, on_member_ended, member);
}

/* `member` has its job, nodes and environment, and the words that go before the agent's own. */
static void add_member(struct agent_steps *steps, struct agent_step member,
                       const struct rendezvous *rendezvous)
{
    struct agent_step *kept = allocate(sizeof(*kept));
    AUTO_FREE char *keys = keys_list();

    if (keys)
        env_set(&member.env, HANDOVER_KEYS, keys);
    strv_add(&member.argv, process_self());
    strv_add(&member.argv, "_agent");
    strv_addf(&member.argv, "%u", rendezvous->job);
    strv_addf(&member.argv, "%" PRId64, rendezvous->step);
    strv_addf(&member.argv, "%u", member.job);
    strv_add_all(&member.argv, rendezvous->addresses.items);
    member.steps = steps;
    *kept = member;
    LIST_INSERT_HEAD(&steps->members, kept, link);
    launch(kept);
}

static void start_steps(struct agent_steps *steps, const struct plan *plan, const json_t *nodes,
                        bool are_hidden, const struct rendezvous *rendezvous)
{
    AUTO_STRV struct strv job_env = env_current();
    json_auto_t *planned = steps_plan(nodes);
    json_t *step;
    size_t i;

    job_variables_restore(&job_env); /* if the leader has moved from salloc's host to a step */
    json_array_foreach (planned, i, step) {
        struct agent_step member = {.job = (uint32_t)get_number(step, "job"),
                                    .nodes = get_strv(step, "nodes"),
                                    .argv = step_command(step),
                                    .env = slurm_environment()};

        env_set(&member.env, HANDOVER_SWEEP, "1");
        if (json_object_get(plan->settings, SETTING_CONTAINER)) /* which the command still needs */
            env_set(&member.env, HANDOVER_OUTLAST, "1");
        if (get_flag(step, "is_share_unknown"))
            env_set(&member.env, HANDOVER_ASK_SHARE, "1");
        job_variables_hand_over(&job_env, get_number(step, "component"), &member.env);
        if (are_hidden) /* not by the flag, which an older srun refuses */
            env_set(&member.env, "SLURM_EXTERNAL_LAUNCHER", "1");
        strv_add(&member.argv, "--job-name=ray");
        add_member(steps, member, rendezvous);
    }
}

/* In a job with -c and no task count, Slurm 24.11 holds back a plain srun while its nodes have any
 * step, even one that overlaps, but an external launcher's. That kind came with 23.11. It also gets
 * all of the job's share without naming it. */
static bool must_hide_steps(const struct plan *plan)
{
    return (!getenv("SLURM_NTASKS") || get_flag(plan->slurm_job, "hides_shares")) &&
           config_is_at_least(slurm_config(NULL), "23.11");
}

static void start_in_job(struct agent_steps *steps, const struct plan *plan, const json_t *nodes,
                         const struct rendezvous *rendezvous)
{
    bool are_hidden = must_hide_steps(plan);
    json_t *node;
    size_t i;

    if (!are_hidden || !setting(plan->settings, OPTION_MIN_NODES)) {
        start_steps(steps, plan, nodes, are_hidden, rendezvous);
        return;
    }
    /* A hidden step ends with any of its nodes, so each gets its own. */
    json_array_foreach (nodes, i, node) {
        json_auto_t *alone = list_new();

        list_add(alone, json_incref(node));
        start_steps(steps, plan, alone, true, rendezvous);
    }
}

void agent_steps_start(struct agent_steps *steps, const struct plan *plan, const json_t *nodes,
                       const struct rendezvous *rendezvous, agent_loss_fn *on_loss, void *context)
{
    const json_t *own = json_array_get(plan->nodes, 0);

    *steps = (struct agent_steps){.on_loss = on_loss, .context = context};
    steps->retries_end = clock_ms() + setting_seconds(plan->settings, OPTION_START_TIMEOUT) * 1000;
    if (plan->extent == EXTENT_JOB) {
        start_in_job(steps, plan, nodes, rendezvous);
    } else if (json_equal(json_array_get(nodes, 0), own)) {
        struct agent_step member = {.job = (uint32_t)get_number(own, "job"), .env = env_current()};

        strv_add(&member.nodes, get_text(own, "name"));
        add_member(steps, member, rendezvous);
    }
}

static void signal_members(const struct agent_steps *steps, int number)
{
    struct agent_step *member;

    LIST_FOREACH (member, &steps->members, link)
        child_signal(&member->child, number);
}

static void kill_members(void *context)
{
    signal_members(context, SIGKILL);
}

static void terminate_members(void *context)
{
    struct agent_steps *steps = context;

    signal_members(steps, SIGTERM);
    timer_start(&steps->patience, PATIENCE_MS, kill_members, steps);
}

void agent_steps_finish(struct agent_steps *steps)
{
    steps->on_loss = NULL;
    for (struct agent_step *member = LIST_FIRST(&steps->members), *next; member; member = next) {
        next = LIST_NEXT(member, link);
        if (member->retry.deadline)
            forget(member);
    }
    timer_start(&steps->patience, PATIENCE_MS, terminate_members, steps);
    while (!LIST_EMPTY(&steps->members))
        loop_step();
    timer_stop(&steps->patience);
}

static bool all_have_called;

void agent_steps_all_have_called(void)
{
    all_have_called = true;
}

static void release_step(void)
{
    if (all_have_called)
        return;

    bool succeeded;
    AUTO_FREE char *signal = format("--signal=%d", SIGNAL_NO_CLUSTER);
    AUTO_FREE char *step =
        format("%s.%s", getenv_or("SLURM_JOB_ID", ""), getenv_or("SLURM_STEP_ID", ""));
    free(slurm_ask(&succeeded, "scancel", signal, step, NULL)); /* or they give up in time */
}

void agent_steps_release_step_on_exit(void)
{
    if (getenv_number("SLURM_STEP_NUM_NODES", 1) > 1 && atexit(release_step) != 0)
        die("out of memory");
}
