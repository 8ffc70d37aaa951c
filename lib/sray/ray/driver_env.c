#include "ray/driver_env.h"

#include <string.h>

#include "added.h"
#include "ray/client_env.h"
#include "ray/environment.h"

static const char *const search_paths[] = {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH", NULL};

/* By a task, or by `ray job submit`. Such a driver's variables are a worker's, with those of its
 * runtime_env, which Ray passes on. */
static bool was_started_by_ray(const struct strv *env)
{
    return env_get(env, "RAY_JOB_ID") || env_get(env, "RAY_JOB_CONFIG_JSON_ENV_VAR");
}

static bool is_same_text(const char *first, const char *second)
{
    return first && second ? strcmp(first, second) == 0 : first == second;
}

enum handover driver_env_choose(const json_t *report, const struct strv *rays, bool is_fixed,
                                bool is_same_python)
{
    AUTO_STRV struct strv env = get_strv(report, "env");

    if (is_fixed || was_started_by_ray(&env))
        return HAND_OVER_CHANGES;
    if (is_same_python && is_same_text(client_env_image_in(&env), client_env_image_in(rays)))
        return HAND_OVER_ALL;
    return HAND_OVER_SETTINGS;
}

static bool is_handed_over(const char *entry, const struct strv *changed, enum handover handover)
{
    static const char *const of_container[] = {"APPTAINER_*", "SINGULARITY_*", "USER_PATH", NULL};
    static const char *const of_interpreter[] = {"PYTHONHOME", "PYTHONUSERBASE", "LD_*", NULL};
    AUTO_FREE char *name = env_name(entry);

    if (strv_contains(changed, name))
        return true;
    if (handover == HAND_OVER_CHANGES || env_matches(entry, of_container))
        return false;
    return handover == HAND_OVER_ALL ||
           !(env_matches(entry, search_paths) || env_matches(entry, of_interpreter) ||
             environment_is_bookkeeping(entry));
}

/* Where the workers have a search path of their own, a program that adds to its own adds to theirs.
 * Returns the new value, to be freed. */
static char *extend_path(const char *workers, const char *before, const char *after)
{
    AUTO_STRV struct strv old = strv_split(before ? before : "", ":");
    AUTO_STRV struct strv now = strv_split(after, ":"), folders = {0};
    bool has_workers = false;

    for (size_t i = 0; i < now.count; i++) {
        if (!strv_contains(&old, now.items[i])) {
            strv_add(&folders, now.items[i]);
        } else if (!has_workers) {
            has_workers = true;
            if (workers)
                strv_add(&folders, workers);
        }
    }
    if (workers && old.count == 0)
        strv_add(&folders, workers);
    return strv_join(&folders, ":");
}

/* They usually belong to a node or a shell, but not when a program sets them for its tasks. */
static void add_programs_own(struct strv *env, const json_t *report)
{
    static const char *const names[] = {"ENVIRONMENT", "HOST",  "OMP_NUM_THREADS",
                                        "DISPLAY",     "SSH_*", NULL};
    AUTO_STRV struct strv drivers = get_strv(report, "env"), changed = get_strv(report, "changed");

    for (size_t i = 0; i < changed.count; i++) {
        if (env_matches(changed.items[i], names) && env_get(&drivers, changed.items[i]))
            env_set(env, changed.items[i], env_get(&drivers, changed.items[i]));
    }
}

struct strv driver_env_for_tasks(const json_t *report, const struct strv *rays,
                                 enum handover handover)
{
    AUTO_STRV struct strv drivers = get_strv(report, "env"), changed = get_strv(report, "changed");
    AUTO_STRV struct strv before = get_strv(report, "before");
    struct strv env = {0};

    strv_add_all(&env, rays->items);
    environment_make_portable(&env);
    environment_make_portable(&drivers);
    for (const char *const *name = search_paths; handover != HAND_OVER_ALL && *name; name++) {
        if (strv_contains(&changed, *name) && env_get(&drivers, *name)) {
            AUTO_FREE char *path = extend_path(env_get(&env, *name), env_get(&before, *name),
                                               env_get(&drivers, *name));

            env_set(&drivers, *name, path);
        }
    }
    for (size_t i = env.count; i-- > 0;) {
        if (is_handed_over(env.items[i], &changed, handover))
            strv_remove(&env, i);
    }
    for (size_t i = 0; i < drivers.count; i++) {
        if (is_handed_over(drivers.items[i], &changed, handover))
            strv_add(&env, drivers.items[i]);
    }
    add_programs_own(&env, report);
    return env;
}

char *driver_env_tmpdir(const json_t *report)
{
    AUTO_STRV struct strv env = get_strv(report, "env"), changed = get_strv(report, "changed");
    const char *chosen = environment_chosen_tmpdir(&env);
    bool is_inherited = was_started_by_ray(&env) && !strv_contains(&changed, "TMPDIR");

    return chosen && !is_inherited ? copy(chosen) : NULL;
}

void driver_env_difference(const struct strv *had, const struct strv *wanted, struct strv *set,
                           struct strv *unset)
{
    for (size_t i = 0; i < wanted->count; i++) {
        if (!strv_contains(had, wanted->items[i]))
            strv_add(set, wanted->items[i]);
    }
    for (size_t i = 0; i < had->count; i++) {
        AUTO_FREE char *name = env_name(had->items[i]);

        if (!env_get(wanted, name))
            strv_add(unset, name);
    }
}

struct strv driver_env_of_its_node(const json_t *report)
{
    AUTO_STRV struct strv env = get_strv(report, "env"), rest = get_strv(report, "env");
    struct strv entries = {0};

    environment_forget_nodes_defaults(&rest);
    for (size_t i = 0; i < env.count; i++) {
        if (!strv_contains(&rest, env.items[i]) && !starts_with(env.items[i], ADDED_FOR_NODE "="))
            strv_add(&entries, env.items[i]);
    }
    return entries;
}
