/* Which container the agent starts: the job's own, as soon as it has its folders, or else that of
 * the first client, when Ray is wanted. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/state.h"
#include "paths.h"

enum {
    SLOW_AFTER_MS = 30000
};

static void say_it_is_slow(void *agent)
{
    agent_report(agent, MESSAGE_WARNING,
                 "pyxis is still starting the container; an image that is already a file, from "
                 "`enroot import`, starts sooner");
}

static void on_container(void *context, const char *error)
{
    struct agent *agent = context;
    AUTO_MESSAGE struct message pending = agent->after_container;

    agent->after_container = (struct message){0};
    timer_stop(&agent->slow_container);
    if (error && (pending.type || agent->state == AGENT_RUNS_RAY || agent->has_jobs_container))
        agent_report(agent, MESSAGE_FAILED, "%s", error);
    else if (pending.type == MESSAGE_SURVEYED)
        link_send(agent->link, &pending);
    else if (pending.type == MESSAGE_PREPARE && agent->state == AGENT_RUNS_RAY)
        daemons_launch(agent, &pending);
}

static void start(struct agent *agent, json_t *request)
{
    bool is_for_command = agent->has_jobs_container && text_is(request, "node", own_node_name());
    const char *script = get_text(request, "script");
    struct container_order order = {request,
                                    is_for_command ? CONTAINER_FOR_COMMAND : CONTAINER_FOR_RAY,
                                    agent->share, .folder = agent->job_folder};

    strv_add_all(&order.paths, (char *[]){agent->folder, agent->spill, agent->packages, NULL});
    if (access(HOOK_FOLDER, X_OK) == 0)
        strv_add(&order.files, HOOK_FOLDER);
    if (agent->memory.is_library_linked)
        strv_add(&order.files, MEMINFO_LIBRARY);
    if (is_for_command && *script)
        strv_add(&order.files, script);
    timer_start(&agent->slow_container, SLOW_AFTER_MS, say_it_is_slow, agent);

    AUTO_FREE char *error = container_start(&agent->container, &order, on_container, agent);
    if (error)
        on_container(agent, error);
    strv_clear(&order.paths);
    strv_clear(&order.files);
}

void containers_start_jobs(struct agent *agent, json_t *request, const struct message *report)
{
    agent->has_jobs_container = true;
    agent->after_container = *report; /* all that it points to is the agent's */
    start(agent, request);
}

bool containers_are_ready(struct agent *agent, const struct message *prepare)
{
    json_t *wanted = json_object_get(prepare->prepare.client_env, "container");
    struct container *container = &agent->container;

    if (agent->has_jobs_container)
        return true;
    if (!json_equal(container->request, wanted)) /* it is of a start that failed */
        container_end(container);
    if (container->request ? container->entry && !container->is_ending : !wanted)
        return true;
    message_keep(&agent->after_container, prepare);
    if (!container->request)
        start(agent, wanted);
    return false;
}
