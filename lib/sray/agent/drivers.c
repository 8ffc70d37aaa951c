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
static void put_variables(struct agent *agent, json_t *answer, const json_t *report,
                          enum handover handover)
{
    const json_t *order = agent->daemons.order;
    const struct strv *rays = &agent->daemons.env;
    AUTO_STRV struct strv had = {0}, wanted = driver_env_for_tasks(report, rays, handover);
    AUTO_FREE char *tmpdir = driver_env_tmpdir(report);

    strv_add_all(&had, rays->items);
    environment_make_portable(&had);
    node_env_complete(agent, order, &had);
    node_env_complete(agent, order, &wanted);

    replace_tmpdir(&had, env_get(rays, "TMPDIR"));
    if (tmpdir && node_env_can_use_tmpdir(agent, tmpdir, get_text(report, "directory")))
        replace_tmpdir(&wanted, tmpdir);
    else if (handover == HAND_OVER_CHANGES)
        replace_tmpdir(&wanted, env_get(rays, "TMPDIR"));
    driver_env_put_difference(answer, &had, &wanted);
}

json_t *driver_settings(struct agent *agent, const json_t *question)
{
    const struct daemons *daemons = &agent->daemons;
    const json_t *report = json_object_get(question, "report");
    const char *directory = get_text(report, "directory");
    bool is_fixed = get_flag(json_object_get(daemons->order, "profile"), "fixed");
    enum handover handover =
        driver_env_choose(report, &daemons->env, is_fixed, get_flag(question, "same_python"));
    AUTO_STRV struct strv drivers_own = driver_env_of_its_node(report);
    json_t *answer = message_new(MESSAGE_DRIVER_SETTINGS);

    put_text(answer, "id", get_text(question, "id"));
    put_variables(agent, answer, report, handover);
    put_strv(answer, "drivers_own", &drivers_own);
    if (handover != HAND_OVER_CHANGES && !text_is(daemons->node_env, "directory", directory) &&
        node_env_can_use_directory(agent, directory))
        put_text(answer, "directory", directory);
    if (is_fixed)
        put(answer, "node", limits_of(getpid()));
    return answer;
}
