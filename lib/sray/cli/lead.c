#include "cli/lead.h"

#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "cli/join.h"
#include "server/joined_job.h"
#include "server/supervisor.h"
#include "slurm/commands.h"
#include "slurm/job.h"
#include "slurm/lookup.h"
#include "util/process.h"
#include "util/socket.h"

enum {
    PATIENCE_MS = 3000,
    PATIENCE_PER_STEP_MS = 1500,
    STEPS_COUNTED = 10
};

static void exclude_own_port(struct search *search, int port)
{
    AUTO_STRV struct strv hosts = own_addresses();
    AUTO_STRV struct strv named = slurm_node_addresses(own_node_name());

    strv_add_all(&hosts, named.items);
    for (size_t i = search->addresses.count; i-- > 0;) {
        AUTO_FREE char *host = address_host(search->addresses.items[i]);
        AUTO_FREE char *own = format("%s:%d", host, port);

        if (strv_contains(&hosts, host) && strcmp(search->addresses.items[i], own) == 0)
            strv_remove(&search->addresses, i);
    }
}

/* Steps that start together each hold a port before they look, and answer on it only once they
 * have decided. The earliest gives up soonest and becomes the head; the others then hear it. */
static struct finding find_jobs_cluster(const struct plan *plan, const struct port_block *ports)
{
    struct search search = {.job = plan->job,
                            .step = STEP_ANY,
                            .patience_ms = PATIENCE_MS,
                            .authenticate = lookup_fetch_keys};
    json_auto_t *steps = job_steps(plan->slurm_job);
    const json_t *step;
    size_t i, earlier = 0;

    json_array_foreach (steps, i, step)
        earlier += get_number(step, "step") < plan->step && earlier < STEPS_COUNTED;
    search.patience_ms += (int64_t)earlier * PATIENCE_PER_STEP_MS;
    lookup_add_hosts(&search, plan->slurm_job, steps, setting(plan->settings, OPTION_PORTS));
    exclude_own_port(&search, ports->first + PORT_CONTROL);

    struct finding found = locate(&search);
    strv_clear(&search.addresses);
    return found;
}

void lead(struct plan *plan)
{
    const char *range = setting(plan->settings, OPTION_PORTS);
    struct finding host = {0};
    struct port_block ports;

    process_raise_descriptor_limit();
    port_block_claim(&ports, plan->job ? plan->job : (uint32_t)getpid(), range);
    if (setting(plan->settings, OPTION_JOIN))
        host = join_await_cluster(plan);
    else if (setting(plan->settings, OPTION_WORKERS))
        host = find_jobs_cluster(plan, &ports);

    if (host.channel)
        join_cluster(plan, &ports, host);
    finding_clear(&host);
    supervise(plan, &ports);
}
