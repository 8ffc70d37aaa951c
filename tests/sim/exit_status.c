/* EXIT STATUS of sray(1), from what has happened in the world. */
#include <signal.h>

#include "world.h"

static bool has_lost_too_much(const struct job *job)
{
    size_t sound = 0, harmed = 0,
           minimum = job->options.minimum ? job->options.minimum : job->options.nodes;

    for_each_machine (machine, job) {
        harmed += is_harmed(machine);
        sound += !is_harmed(machine) && !machine->seen.may_drain;
    }
    return job->may_fail || (harmed > 0 && sound < minimum) || is_harmed(HEAD);
}

static void check_own_status(int64_t status)
{
    const struct job *job = OWN_JOB;
    bool is_asked_to_end = job->was_signalled || world.seen.stop_request || world.seen.idle ||
                           world.seen.ended_for_requeue;
    bool has_failed = status == STATUS_CLUSTER_FAILED;

    if (has_failed)
        require(has_lost_too_much(job), "the cluster fails with no fault that explains it");
    if (status == 1)
        require(world.submitted_job_fails, "the status is 1, though no submitted job failed");
    if (status != 0)
        return;
    require(job->was_signalled || !(world.seen.fatal_loss || world.seen.exposed_token),
            "the status is 0, though the cluster failed");
    if (is_asked_to_end)
        return;
    require(job->has_run_command && !job->was_cut_short,
            "the status is 0, though the command did not finish");
    require(world.now >= world.submitted_until, "a submitted job is not waited for");
    require(!(world.seen.wait_for_job && world.submitted_job_fails),
            "the status is 0, though a submitted job failed");
}

/* It also fails when the cluster ends under it. */
static void check_joined_status(const struct job *job, int64_t status)
{
    if (status == STATUS_CLUSTER_FAILED) {
        require(has_lost_too_much(job) || world.seen.ending ||
                    (!job->has_run_command && (job->may_be_released || world.seen.warned)),
                "a joined job fails with no fault that explains it");
    } else if (status == 0 && job->options.has_command && !job->was_signalled) {
        require(job->has_run_command && (!job->was_cut_short || job->options.idle_timeout_s > 0 ||
                                         job->may_be_released || world.seen.warned),
                "a joined job's status is 0, though its command did not finish");
    }
}

void check_exit_status(const struct job *job, int64_t status)
{
    bool may_not_know = world.is_slurm_down || (job != OWN_JOB && job->may_fail);

    require(!job->grace_end || !job->lacked_ray || job->was_signalled || may_not_know,
            "a preempted job ends for want of Ray, so Slurm does not requeue it");
    if (job->grace_end && !job->lacked_ray && job->has_run_command && !job->was_cut_short &&
        status == job->command_status)
        return; /* as it would without sray */
    if (job->command_status != 0)
        require(status == job->command_status, "the status is not the command's");
    else if (status == -SIGTERM)
        require(job->was_signalled, "a leader ends by a signal that it never got");
    else if (status != 0 && status != STATUS_CLUSTER_FAILED && (status != 1 || job != OWN_JOB))
        require(false, "the status is none of those in the manual");
    else if (job == OWN_JOB)
        check_own_status(status);
    else
        check_joined_status(job, status);
}
