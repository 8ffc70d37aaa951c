/* The head's daemons that no task needs: the dashboard, Ray Client's server and the monitor behind
 * `ray status`. They start once drivers are let in, and other clients wait for them. */
#include "core/parts.h"

#define DASHBOARD_MEMORY (INT64_C(4) << 30)

void services_choose(struct core *core, bool is_dashboard_installed)
{
    bool suits = is_dashboard_installed && core->head_memory >= DASHBOARD_MEMORY;
    bool is_wanted = core->config.wants_dashboard || (suits && !core->config.shuns_dashboard);

    core->dashboard = is_wanted ? DASHBOARD_WANTED : DASHBOARD_NONE;
}

void services_start(struct core *core)
{
    struct message *order = node_order(core, head_of(core), MESSAGE_START_SERVICES);

    order->start_services.slow = head_of(core)->is_slow;
    order->start_services.at_once = !core->is_first_client_driver;
    core->services_deadline = core->time.now + own_allocation(core)->offer.start_timeout.ms;
}

static void admit_all(struct core *core)
{
    core->services_deadline = 0;
    if (!core->has_services)
        actions_add(core->out, ACTION_ADMIT_ALL, 0);
    core->has_services = true;
}

void services_on_started(struct core *core, bool is_dashboard_up)
{
    if (!core_is_serving(core))
        return;
    if (core->dashboard != DASHBOARD_NONE)
        core->dashboard = is_dashboard_up ? DASHBOARD_WANTED : DASHBOARD_NONE;
    admit_all(core);
}

void services_advance(struct core *core)
{
    if (!core_is_serving(core))
        core->services_deadline = 0;
    if (!is_due(&core->time, core->services_deadline))
        return;
    actions_say(core->out,
                "warning: %s: the dashboard and Ray Client's server have not started after %s; "
                "going on without them",
                head_of(core)->name, own_allocation(core)->offer.start_timeout.text);
    if (core->dashboard == DASHBOARD_WANTED)
        core->dashboard = DASHBOARD_GONE;
    admit_all(core);
}
