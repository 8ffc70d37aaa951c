/* Hands each event to the part that it concerns, and then moves everything on as far as it goes. */
#include <stdlib.h>

#include "core/parts.h"

static void on_listing(struct core *core, const struct event *event)
{
    listing_on_answer(core, event);
    faults_on_listing(core, event->number != SLURM_WAS_SILENT);
    if (event->number != SLURM_WAS_SILENT)
        pool_jobs_on_listing(core, event);
    draining_review(core);
}

static void on_pool_wanted(struct core *core, const struct message *request)
{
    AUTO_FREE char *objection = pools_change(core, request);

    if (objection)
        actions_say(core->out, "warning: --ray-max-nodes has no effect: %s", objection);
}

static void dispatch(struct core *core, const struct event *event)
{
    switch (event->type) {
    case EVENT_AGENT_CALLED:
    case EVENT_AGENT_SAID:
    case EVENT_AGENT_CUT_OFF:
    case EVENT_AGENT_BACK:
    case EVENT_AGENT_GONE:
    case EVENT_AGENT_MISSING:
    case EVENT_CLIENT_ARRIVED:
    case EVENT_LOG_STORED:
        node_on_event(core, core->nodes[event->id], event);
        break;
    case EVENT_JOIN_ASKED:
        allocation_add(core, event->offer);
        break;
    case EVENT_PEER_SAID:
    case EVENT_PEER_GONE:
        allocation_on_event(core, core->allocations[event->id], event);
        break;
    case EVENT_REQUEST_MADE:
        requests_add(core, event->id, event->message);
        break;
    case EVENT_REQUEST_GONE:
        requests_remove(core, event->id);
        break;
    case EVENT_OUTSIDER_ARRIVED:
        clients_on_outsider(core);
        break;
    case EVENT_NETWORK_CHOSEN:
        cluster_on_network(core, event->number, event->text);
        break;
    case EVENT_CHECK_ENDED:
        cluster_on_check(core, event->number);
        break;
    case EVENT_SLURM_ANSWERED:
        faults_on_slurm_answer(core, (uint32_t)event->number, event->names);
        break;
    case EVENT_JOBS_LISTED:
        on_listing(core, event);
        break;
    case EVENT_JOB_SUBMITTED:
        pool_jobs_on_submitted(core, event->number, event->text);
        break;
    case EVENT_JOBS_CANCELLED:
        pool_jobs_on_cancelled(core, event->number != SLURM_WAS_SILENT);
        break;
    case EVENT_JOB_REQUEUED:
        requeue_on_answer(core, event->number, event->text);
        break;
    case EVENT_POOL_WANTED:
        on_pool_wanted(core, event->message);
        break;
    case EVENT_REPORT_WRITTEN:
        reporting_on_written(core, event->text);
        break;
    case EVENT_TICK:
    case EVENT_GRACE_KNOWN:
    case EVENT_COMMAND_ENDED:
    case EVENT_ENDING_SIGNAL:
        break;
    }
}

/* Joined jobs and subcommands come before the cluster, so that they hear of its end before EXIT. */
static bool advance(struct core *core)
{
    nodes_advance(core);
    recovery_advance(core);
    services_advance(core);
    monitor_advance(core);
    requeue_advance(core);
    draining_advance(core);
    pools_advance(core);
    if (allocations_advance(core))
        return true;
    pool_jobs_advance(core);
    load_advance(core);
    last_stacks_advance(core);
    listing_advance(core);
    reporting_advance(core);
    if (!core->is_ending || core->state >= CLUSTER_STOPPING)
        requests_advance(core);
    return cluster_advance(core) || core->must_advance_nodes;
}

void core_step(struct core *core, const struct event *event, struct actions *out)
{
    if (core->state == CLUSTER_EXITED)
        return;
    core->out = out;
    run_time_advance(&core->time, event->time);
    command_step(&core->command, event, &core->time, out);
    dispatch(core, event);
    while (advance(core))
        continue;
    if (core->must_recount)
        core->totals = totals_count(core);
    core->must_recount = false;
    core->out = NULL;
}

int64_t core_deadline(const struct core *core)
{
    const int64_t deadlines[] = {command_deadline(&core->command),
                                 core->nodes_deadline,
                                 core->monitor.next_at,
                                 core->monitor.deadline,
                                 core->progress_at,
                                 core->services_deadline,
                                 core->requests_deadline,
                                 core->slurm_deadline,
                                 core->check_deadline,
                                 core->recovery.deadline,
                                 core->drain_deadline,
                                 listing_deadline(core),
                                 core->load.next_at,
                                 core->load.deadline,
                                 core->scaling.plan_at,
                                 core->scaling.cancel_at,
                                 core->scaling.close_deadline,
                                 core->requeue.deadline,
                                 core->requeue.report_deadline,
                                 reporting_deadline(core),
                                 core->last_stacks.deadline};
    int64_t soonest = 0;

    for (size_t i = 0; i < LENGTH(deadlines); i++)
        soonest = sooner(soonest, deadlines[i]);
    return run_time_next_tick(&core->time, soonest);
}

void core_clear(struct core *core)
{
    struct node *node;

    for_each_node (node, core) {
        free(node->name);
        free(node->software.ray);
        free(node->software.python);
        free(node->software.executable);
        free(node->failure.text);
        free(node->probe_error);
        free(node);
    }
    for (size_t i = 0; i < core->allocation_count; i++) {
        strv_clear(&core->allocations[i]->texts);
        strv_clear(&core->allocations[i]->warnings);
        free((void *)core->allocations[i]->offer.hosts);
        free(core->allocations[i]->by_name);
        free(core->allocations[i]->failure);
        free(core->allocations[i]);
    }
    for (size_t i = 0; i < core->scaling.pool_count; i++) {
        free(core->scaling.pools[i].name);
        free(core->scaling.pools[i].trouble);
    }
    for_each_pool_job (job, core)
        free(job->reason);
    for (size_t i = 0; i < core->request_count; i++)
        free(core->requests[i].objection);
    free(core->scaling.jobs);
    free(core->load.demands);
    strv_clear(&core->monitor.awaited_jobs);
    strv_clear(&core->driver_steps);
    free(core->nodes);
    free(core->allocations);
    free(core->requests);
    free(core->start_failure);
}
