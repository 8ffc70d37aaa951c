/* sray's subcommands. A request waits here until the cluster can answer it. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"

enum {
    MEASURE_PATIENCE_MS = 2000
};

static void start_measuring(struct core *core)
{
    struct node *node;

    if (core->measures_owed > 0)
        return;
    for_each_node (node, core) {
        node->owes_measure = node->state == NODE_RUNNING;
        core->measures_owed += node->owes_measure;
        if (node->owes_measure)
            node_order(core, node, MESSAGE_MEASURE);
    }
    core->measure_deadline = core->time.now + MEASURE_PATIENCE_MS;
}

void requests_on_measured(struct core *core, struct node *node)
{
    core->measures_owed -= node->owes_measure && core->measures_owed > 0;
    node->owes_measure = false;
}

/* A job that has not started has nothing to drain. */
static char *drain(struct core *core, const struct message *message)
{
    struct pool_job *job =
        message->drain.job ? pool_jobs_find(core, (uint32_t)message->drain.job) : NULL;

    if (core->state < CLUSTER_WAITING)
        return copy("the cluster is still forming; try again in a moment");
    if (!job || job->state != POOL_JOB_QUEUED)
        return draining_on_request(core, message);
    pool_jobs_cancel(core, job);
    return NULL;
}

void requests_add(struct core *core, size_t id, const struct message *message)
{
    struct request request = {.id = id, .type = message->type};

    if (message->type == MESSAGE_GET_STATUS) {
        request.at_once = message->get_status.at_once;
        core->expects_outsider |= message->get_status.client_follows;
        if (message->get_status.measure)
            start_measuring(core);
    } else if (message->type == MESSAGE_BRING_UP) {
        request.is_outside = message->bring_up.outside;
        request.is_for_exec = message->bring_up.for_exec;
    } else if (message->type == MESSAGE_SHUT_DOWN && message->shut_down.spare_command) {
        requeue_forgo(core);
        core->is_ending = true;
    } else if (message->type == MESSAGE_SCALE && !core->is_ending) {
        request.objection = pools_change(core, message);
        request.load_serial = core->load.serial + 1;
    } else if (message->type == MESSAGE_DRAIN && !core->is_ending) {
        request.objection = drain(core, message);
    } else if (message->type == MESSAGE_SHUT_DOWN) {
        requeue_forgo(core);
        cluster_shut_down(core, "`sray stop` asked for it");
    }
    core->requests = reallocate(core->requests, core->request_count + 1, sizeof(request));
    core->requests[core->request_count++] = request;
}

/* An answered request stays until its caller hangs up. */
void requests_remove(struct core *core, size_t id)
{
    for (size_t i = 0; i < core->request_count; i++) {
        struct request *request = &core->requests[i];

        if (request->id != id)
            continue;
        if (request->is_for_exec && request->is_answered)
            core->monitor.idle_since = core->time.now;
        free(request->objection);
        memmove(request, request + 1, (--core->request_count - i) * sizeof(*request));
        return;
    }
}

bool requests_have_running_command(const struct core *core)
{
    for (size_t i = 0; i < core->request_count; i++) {
        if (core->requests[i].is_for_exec && core->requests[i].is_answered)
            return true;
    }
    return false;
}

static void answer(struct core *core, struct request *request, enum message_type type,
                   const char *text)
{
    request->is_answered = true;
    request->is_for_exec &= type == MESSAGE_STATUS;
    actions_send(core->out, ACTION_ANSWER, request->id, type, text);
}

/* A caller inside the job shares its output, where the failure has just been said. */
void requests_fail_start(struct core *core, const char *text)
{
    for (size_t i = 0; i < core->request_count; i++) {
        struct request *request = &core->requests[i];

        if (request->type == MESSAGE_BRING_UP && !request->is_answered)
            answer(core, request, MESSAGE_FAILED, request->is_outside ? text : "Ray did not start");
    }
}

static void advance_start(struct core *core, struct request *request)
{
    cluster_want_ray(core, ENV_OF_REQUEST, request->id, request->is_outside);
    if (core_is_serving(core) && (core->has_services || request->is_for_exec))
        answer(core, request, MESSAGE_STATUS, NULL);
}

static void advance(struct core *core, struct request *request)
{
    if (request->type == MESSAGE_SHUT_DOWN) {
        if (core->state >= CLUSTER_STOPPED)
            answer(core, request, MESSAGE_ENDED, NULL);
    } else if (core->state >= CLUSTER_STOPPING) {
        answer(core, request, MESSAGE_FAILED,
               core->has_failed ? "the cluster has failed; see the job's output"
                                : "the cluster has ended");
    } else if (request->type == MESSAGE_BRING_UP) {
        advance_start(core, request);
    } else if (request->objection) {
        answer(core, request, MESSAGE_FAILED, request->objection);
    } else if (request->type == MESSAGE_SCALE || request->type == MESSAGE_DRAIN) {
        /* Ray's libraries size themselves by the pools, so the script's next line waits for it. */
        if (!core_is_serving(core) || core->load.answered >= request->load_serial)
            answer(core, request, MESSAGE_STATUS, NULL);
    } else if (request->type != MESSAGE_GET_STATUS) {
        answer(core, request, MESSAGE_FAILED,
               "the job runs an older sray, " SRAY_VERSION ", which cannot do that");
    } else if (core->measures_owed == 0 && (core->state >= CLUSTER_CHECKING || request->at_once)) {
        answer(core, request, MESSAGE_STATUS, NULL);
    }
}

void requests_advance(struct core *core)
{
    if (core->measures_owed == 0 || is_due(&core->time, core->measure_deadline)) {
        core->measures_owed = 0;
        core->measure_deadline = 0;
    }
    for (size_t i = 0; i < core->request_count; i++) {
        if (!core->requests[i].is_answered)
            advance(core, &core->requests[i]);
    }
}
