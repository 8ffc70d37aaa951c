/* Every wait ends, and whatever was started is stopped. Each function names the first thing that is
 * still amiss, or returns NULL. */
#include "world.h"

static const char *awaited_of_node(const struct machine *machine)
{
    const struct node *node = machine->node;

    if (!node || node->state == NODE_GONE)
        return NULL;
    if (node->state != (world.seen.ready ? NODE_RUNNING : NODE_IDLE))
        return "a node waits for ever";
    if (machine->is_draining && machine != HEAD && !machine->keeps_raylet && !load_is_on(machine))
        return "a drained node never leaves";
    if (machine->agent.is_dead)
        return "a lost node is never noticed";
    if (world.seen.ready && (!machine->has_raylet || machine->ray.frozen_until > FOREVER))
        return "a dead or frozen Ray is never noticed";
    return NULL;
}

static const char *awaited_of_job(const struct job *job)
{
    bool is_over = job->is_cancelled || (job->has_run_command && !job->command_runs);

    if (job->has_exited)
        return job->has_asked && job != OWN_JOB && !job->is_forgotten ? "a job is never forgotten"
                                                                      : NULL;
    if (job->grace_end && !job->is_cancelled)
        return "a grace time never ends";
    if (job->was_cut_short)
        return "a command that was cut short never ends";
    if (is_over || (world.seen.ending && !job->command_runs))
        return "a leader never exits";
    if (world.seen.ending || job->is_forgotten)
        return NULL;
    if (job->options.has_command && !job->has_run_command)
        return "a command never runs";
    if (job != OWN_JOB && job->core.state != JOB_JOINED)
        return "a job never joins";
    if (job->options.idle_timeout_s > 0 && !world.cannot_tell_work)
        return "an idle job never ends";
    return NULL;
}

static const char *awaited_by_users(void)
{
    for_each_caller (caller) {
        if (!caller->is_answered && !caller->has_hung_up && !OWN_JOB->is_exiting)
            return "a request is never answered";
    }
    for_each_client (client) {
        if (!client->is_done && client->machine->seen.called &&
            node_is_alive(client->machine->node))
            return "a client waits for ever";
    }
    return NULL;
}

static const char *awaited_of_cluster(void)
{
    if (world.seen.ending)
        return NULL;
    if (world.core.config.is_dry_run)
        return "a dry run never ends";
    if (world.seen.fatal_loss || world.seen.exposed_token || world.seen.stop_request)
        return "the cluster never ends";
    if (world.seen.ready && world.proxy != PROXY_ADMITS_ALL)
        return "the head's services are awaited for ever";
    if (world.seen.ready && world.gcs.frozen_until > FOREVER)
        return "a frozen GCS is never noticed";
    if (!world.seen.ready && !OWN_JOB->options.has_command)
        return "a cluster with no command never starts";
    return NULL;
}

/* NULL means that all has ended, or serves steadily. */
const char *what_is_awaited(void)
{
    const char *awaited = awaited_by_users();

    awaited = awaited ? awaited : awaited_of_cluster();
    awaited = awaited ? awaited : what_pools_await();
    for_each_job (job) {
        awaited = awaited ? awaited : awaited_of_job(job);
        for_each_machine (machine, job)
            awaited = awaited ? awaited : awaited_of_node(machine);
    }
    return awaited;
}

const char *what_runs_on_nodes(void)
{
    for_each_job (job) {
        for_each_machine (machine, job) {
            if (machine->seen.called && !machine->seen.closed)
                return "the supervisor exits while an agent is connected";
        }
    }
    return NULL;
}

/* At a leader's EXIT. */
const char *what_is_left(const struct job *job)
{
    if (job->has_run_command && !job->command.is_dead)
        return "a leader exits while its command runs";
    if (job != OWN_JOB)
        return NULL;
    if (!world.seen.ending || world.seen.check)
        return "the supervisor exits with the GCS proxy or the network check running";
    for_each_job (other) {
        if (other != OWN_JOB && other->has_asked && !other->is_forgotten)
            return "the supervisor exits without telling a joined job";
    }
    for_each_caller (caller) {
        if (caller->has_asked && !caller->is_answered && !caller->has_hung_up)
            return "the supervisor exits without answering a request";
    }
    return what_is_left_in_slurm() ? what_is_left_in_slurm() : what_runs_on_nodes();
}

/* What is frozen for ever is Slurm's to kill. */
const char *what_outlives_the_end(void)
{
    for_each_job (job) {
        if (slurm_has(job))
            return "a leader never exits";
        for_each_machine (machine, job) {
            if (machine->socket.peer && !machine->agent.is_dead &&
                machine->agent.frozen_until < FOREVER)
                return "an agent outlives the cluster";
        }
    }
    return NULL;
}
