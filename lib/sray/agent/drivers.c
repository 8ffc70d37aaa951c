/* Works out what a driver's tasks should have on this node; see ray/worker_settings.py. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/node_env.h"
#include "agent/state.h"
#include "ray/driver_env.h"
#include "ray/environment.h"
#include "util/limits.h"

static void replace_tmpdir(struct strv *env, const char *tmpdir)
{
    if (tmpdir)
        env_set(env, "TMPDIR", tmpdir);
    else
        env_unset(env, "TMPDIR");
}

/* Both sides are built alike, so that only the user's variables and what follows from them differ.
 */
static void find_difference(struct agent *agent, const json_t *report, enum handover handover,
                            struct strv *set, struct strv *unset)
{
    const struct strv *rays = &agent->daemons.env;
    AUTO_STRV struct strv had = {0}, wanted = driver_env_for_tasks(report, rays, handover);
    AUTO_FREE char *tmpdir = driver_env_tmpdir(report);

    strv_add_all(&had, rays->items);
    environment_make_portable(&had);
    node_env_complete(agent, &had);
    node_env_complete(agent, &wanted);

    replace_tmpdir(&had, env_get(rays, "TMPDIR"));
    if (tmpdir && node_env_can_use_tmpdir(agent, tmpdir, get_text(report, "directory")))
        replace_tmpdir(&wanted, tmpdir);
    else if (handover == HAND_OVER_CHANGES)
        replace_tmpdir(&wanted, env_get(rays, "TMPDIR"));
    driver_env_difference(&had, &wanted, set, unset);
}

void drivers_send_settings(struct agent *agent, const struct message *question)
{
    const struct daemons *daemons = &agent->daemons;
    const json_t *report = question->driver.report;
    const char *directory = get_text(report, "directory");
    bool is_fixed = get_flag(daemons->order.prepare.client_env, "fixed");
    enum handover handover =
        driver_env_choose(report, &daemons->env, is_fixed, question->driver.same_python);
    AUTO_STRV struct strv set = {0}, unset = {0}, drivers_own = driver_env_of_its_node(report);
    json_auto_t *limits = is_fixed ? limits_of(getpid()) : NULL;

    find_difference(agent, report, handover, &set, &unset);
    if (handover == HAND_OVER_CHANGES || text_is(daemons->node_env, "directory", directory) ||
        !node_env_can_use_directory(agent, directory))
        directory = NULL;
    daemons_order(agent, &(struct message){MESSAGE_DRIVER_SETTINGS,
                                           .driver_settings = {question->driver.id, set, unset,
                                                               drivers_own, directory, limits}});
}
