/* sray's subcommands. A request waits here until the cluster can answer it. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"

static char *find_unknown_node(const struct core *core, const struct strv *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const struct node *node;
        bool is_known = false;

        for_each_node (node, core)
            is_known |= node_is_alive(node) && strcmp(node->name, names->items[i]) == 0;
        if (!is_known)
            return format("the cluster has no node '%.80s'; `sray status` lists them",
                          names->items[i]);
    }
    return NULL;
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
            request.polls[0] = poll_start(core, QUESTION_SPILL, NULL);
    } else if (message->type == MESSAGE_GET_VIEW) {
        request.polls[0] = poll_start(core, QUESTION_VIEW, NULL);
        request.polls[1] = poll_start(core, QUESTION_WORK, NULL);
    } else if (message->type == MESSAGE_GET_STACKS) {
        request.objection = find_unknown_node(core, &message->get_stacks.nodes);
        if (!request.objection)
            request.polls[0] = poll_start(core, QUESTION_STACKS, &message->get_stacks.nodes);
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

static bool awaits_nodes(struct core *core, struct request *request)
{
    int64_t deadline = 0;

    for (size_t i = 0; i < LENGTH(request->polls); i++)
        deadline = sooner(deadline, poll_deadline(core, &request->polls[i]));
    core->requests_deadline = sooner(core->requests_deadline, deadline);
    return deadline != 0;
}

static void advance(struct core *core, struct request *request)
{
    if (request->type == MESSAGE_GET_REPORT) {
        answer(core, request, MESSAGE_RESULT, NULL);
    } else if (request->type == MESSAGE_SHUT_DOWN) {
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
    } else if (request->type == MESSAGE_GET_VIEW || request->type == MESSAGE_GET_STACKS) {
        if (!awaits_nodes(core, request))
            answer(core, request, MESSAGE_RESULT, NULL);
    } else if (request->type != MESSAGE_GET_STATUS) {
        answer(core, request, MESSAGE_FAILED,
               "the job runs an older sray, " SRAY_VERSION ", which cannot do that");
    } else if (!awaits_nodes(core, request) &&
               (core->state >= CLUSTER_CHECKING || request->at_once)) {
        answer(core, request, MESSAGE_STATUS, NULL);
    }
}

void requests_advance(struct core *core)
{
    core->requests_deadline = 0;
    for (size_t i = 0; i < core->request_count; i++) {
        if (!core->requests[i].is_answered)
            advance(core, &core->requests[i]);
    }
}
