/* ray/draining.py preloads lib/sigterm into Ray if it finds a link to it in the job's folder. */
#include <string.h>
#include <unistd.h>

#include "agent/state.h"
#include "paths.h"

#define LIBRARY HELPER_FOLDER "/sigterm.so"
#define LINK "%s/sigterm.so"

/* A container's runtime gets the signal too, and ends all that runs in it. */
void sigterm_prepare(const struct agent *agent)
{
    const json_t *client_env = agent->daemons.order.prepare.client_env;
    AUTO_FREE char *link = format(LINK, agent->job_folder);
    bool is_contained = agent->container.entry || json_object_get(client_env, "image") ||
                        json_object_get(client_env, "launcher");

    (void)unlink(link); /* absent unless an earlier start made it */
    if (agent->should_outlive_sigterm && !is_contained && !strpbrk(LIBRARY, ": "))
        (void)!symlink(LIBRARY, link); /* or Ray ends at the signal, as in a container */
}

bool sigterm_is_outlived(const struct agent *agent)
{
    AUTO_FREE char *link = format(LINK, agent->job_folder ? agent->job_folder : "");

    return agent->state == AGENT_RUNS_RAY && agent->daemons.has_started && access(link, R_OK) == 0;
}
