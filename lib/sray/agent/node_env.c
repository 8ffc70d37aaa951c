#include "agent/node_env.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "added.h"
#include "agent/container_entry.h"
#include "hardware/hardware.h"
#include "ray/environment.h"
#include "ray/folder.h"
#include "ray/hook.h"
#include "ray/scripts.h"
#include "ray/variables.h"
#include "util/files.h"
#include "util/io.h"
#include "util/process.h"

#define SETUP_SCRIPT "setup.sh"
#define SETUP_RESULT "environment" /* as the setup script left it */
#define OVERLAY "overlay"          /* what enter.py restores inside a container */

enum {
    ENVIRONMENT_MAX = 16 << 20
};

/* The user's text reaches bash as a file and as arguments, never as part of this line. The
 * arguments are set aside so that scripts such as conda's activate do not take them for theirs. */
static const char source_then_run[] =
    "_sray=(\"$@\"); set --\n"
    "trap 'echo \"the setup file ended with status $?; it must reach its end, with 0\"' EXIT\n"
    ". \"${_sray[0]}\" </dev/null\n" /* not in a condition, where `set -e` would do nothing */
    "_status=$?; [ $_status = 0 ] || exit $_status\n"
    "trap - EXIT; /usr/bin/env -0 >|\"${_sray[1]}\" && exec \"${_sray[@]:2}\"";

static bool store(struct agent *agent, const char *name, const void *data, size_t size)
{
    AUTO_FREE char *path = format("%s/%s", agent->job_folder, name);

    if (write_file(path, S_IRUSR | S_IWUSR, data, size) == 0)
        return true;
    agent_report(agent, MESSAGE_FAILED, "cannot write %s: %s", path, strerror(errno));
    return false;
}

static const json_t *client_env_of(const struct agent *agent)
{
    return agent->daemons.order.prepare.client_env;
}

static struct strv rays_variables(const struct agent *agent)
{
    const struct message *order = &agent->daemons.order;
    const json_t *ports = json_object_get(order->prepare.status, "ports");
    struct strv variables = cluster_variables(order->prepare.status, order->prepare.hosts, FOR_RAY);

    if (agent->is_head) {
        strv_addf(&variables, "AUTOSCALER_METRIC_PORT=%" PRId64,
                  get_number(ports, "autoscaler_metrics"));
        strv_addf(&variables, "DASHBOARD_METRIC_PORT=%" PRId64,
                  get_number(ports, "dashboard_metrics"));
    }
    return variables;
}

void node_env_complete(const struct agent *agent, struct strv *env)
{
    AUTO_STRV struct strv variables = rays_variables(agent);
    AUTO_STRV struct strv defaults = cluster_defaults(agent->daemons.order.prepare.status, FOR_RAY);
    AUTO_STRV struct strv here = survey_node_variables(agent, env);

    environment_add_node(env, &agent->env);
    hardware_set_gpu_masks(agent->hardware, env);
    env_set(&here, VARIABLE_NODE_TMPDIR, getenv_or("TMPDIR", ""));
    variables_apply(env, ADDED_FOR_CLUSTER, &variables, &defaults);
    variables_apply(env, ADDED_FOR_NODE, &here, NULL);
    env_set(env, CLEANUP_MARK, agent->cleanup.mark);
}

static bool is_contained(const struct agent *agent)
{
    const json_t *client_env = client_env_of(agent);

    return json_object_get(client_env, "image") || json_object_get(client_env, "launcher");
}

bool node_env_can_use_tmpdir(struct agent *agent, const char *tmpdir, const char *directory)
{
    AUTO_FREE char *path = tmpdir[0] == '/' ? copy(tmpdir) : format("%s/%s", directory, tmpdir);
    AUTO_FREE char *seen = container_entry_path(agent->container.entry, path);
    const char *problem = NULL;

    if (is_below_planted(path))
        problem = "another user made it or a folder above it";
    else if (!is_contained(agent) && access(seen, W_OK | X_OK) < 0)
        problem = strerror(errno);
    if (problem) {
        agent_report(agent, MESSAGE_WARNING,
                     "cannot use TMPDIR=%s (%s), so tasks here keep the node's own; choose a "
                     "folder that every node has",
                     tmpdir, problem);
    }
    return !problem;
}

bool node_env_can_use_directory(struct agent *agent, const char *directory)
{
    AUTO_FREE char *seen = container_entry_path(agent->container.entry, directory);

    if (access(seen, X_OK) == 0)
        return true;
    agent_report(agent, MESSAGE_WARNING,
                 "%s is not on this node, so tasks here do not see its files or modules; use a "
                 "shared folder, or Ray's working_dir",
                 directory);
    return false;
}

/* Its variables and its directory are then not yet those of the job's container. */
static bool is_from_outside(const struct agent *agent)
{
    return agent->container.entry && !json_object_get(client_env_of(agent), "container");
}

static struct strv rays_environment(struct agent *agent)
{
    const json_t *client_env = client_env_of(agent);
    const char *tmpdir = get_text_or(client_env, "tmpdir", NULL);
    struct strv env = get_strv(client_env, "env");

    if (is_from_outside(agent))
        container_entry_apply(agent->container.entry, &env);
    node_env_complete(agent, &env);
    if (tmpdir && node_env_can_use_tmpdir(agent, tmpdir, get_text(client_env, "directory")))
        env_set(&env, "TMPDIR", tmpdir);
    if (get_flag(client_env, "activate")) {
        AUTO_FREE char *folder = path_parent(get_text(client_env, "python"));
        const char *search_path = env_get(&env, "PATH");

        env_setf(&env, "PATH", "%s:%s", folder, search_path ? search_path : "/usr/bin:/bin");
    }
    return env;
}

static bool store_overlay(struct agent *agent, const struct strv *overlay)
{
    struct buffer block = {0};

    for (size_t i = 0; i < overlay->count; i++)
        buffer_add(&block, overlay->items[i], strlen(overlay->items[i]) + 1);

    bool stored = store(agent, OVERLAY, block.memory, buffer_size(&block));
    buffer_clear(&block);
    return stored;
}

/* The launcher decides on the user's variables and the search paths; it must not lose those that
 * make the cluster. A client's environment from inside an image is all restored. */
static struct strv choose_overlay(const struct strv *env, const json_t *client_env)
{
    static const char *const search_paths[] = {"PATH", "PYTHONPATH", NULL};
    AUTO_STRV struct strv users = get_strv(client_env, "env");
    bool is_from_image = json_object_get(client_env, "image") != NULL;
    struct strv overlay = {0};

    for (size_t i = 0; i < env->count; i++) {
        const char *entry = env->items[i];

        if (is_from_image || starts_with(entry, "RAY_") ||
            !(strv_contains(&users, entry) || env_matches(entry, search_paths)))
            strv_add(&overlay, entry);
    }
    return overlay;
}

static bool is_apptainer(const char *program)
{
    return strcmp(path_leaf(program), "apptainer") == 0 ||
           strcmp(path_leaf(program), "singularity") == 0;
}

/* Ray needs the cluster's folders, whatever the site and the user mount. */
static void add_mounts(const struct agent *agent, const char *program, struct strv *env)
{
    bool is_old = strcmp(path_leaf(program), "singularity") == 0 && !env_get(env, "APPTAINER_BIND");
    const char *name = is_old ? "SINGULARITY_BIND" : "APPTAINER_BIND", *given = env_get(env, name);
    AUTO_STRV struct strv mounts = {0};

    if (given && *given)
        strv_add(&mounts, given);
    strv_add(&mounts, agent->folder);
    if (!strpbrk(agent->spill, ",:")) /* which the list has no way to quote */
        strv_add(&mounts, agent->spill);
    if (agent->packages && !strpbrk(agent->packages, ",:"))
        strv_add(&mounts, agent->packages);

    AUTO_FREE char *list = strv_join(&mounts, ",");
    env_unset(env, "SINGULARITY_BIND"); /* Apptainer sets both, and warns if they differ */
    env_set(env, name, list);
}

/* Apptainer itself runs outside, where the client's paths, being the image's, mean nothing. It has
 * noted in USER_PATH the PATH that it was run with, perhaps after a `module load`. */
static bool use_image(struct agent *agent, const json_t *client_env, struct strv *prefix,
                      struct strv *env)
{
    static const char *const of_the_running_one[] = {"APPTAINER_CONTAINER",     "APPTAINER_NAME",
                                                     "APPTAINER_ENVIRONMENT",   "APPTAINER_BIND",
                                                     "SINGULARITY_CONTAINER",   "SINGULARITY_NAME",
                                                     "SINGULARITY_ENVIRONMENT", "SINGULARITY_BIND",
                                                     "APPTAINER_COMMAND",       NULL};
    static const char *const outer[] = {"LD_LIBRARY_PATH", "LD_PRELOAD"};
    const char *image = get_text(client_env, "image"), *noted = env_get(env, "USER_PATH");
    AUTO_STRV struct strv mounts = get_strv(client_env, "mounts");
    AUTO_FREE char *search_path = copy(noted ? noted : getenv_or("PATH", "/usr/bin:/bin"));
    AUTO_FREE char *program = process_find("apptainer", search_path, NULL);

    if (!program && !(program = process_find("singularity", search_path, NULL))) {
        agent_report(agent, MESSAGE_FAILED,
                     "the first client runs in %s, but apptainer is not on the job's PATH; give "
                     "--ray-launcher='/path/to/apptainer exec %s'",
                     image, image);
        return false;
    }
    strv_add(prefix, program);
    strv_add(prefix, "exec");
    if (get_number(hardware_report(agent->hardware), "gpus") > 0)
        strv_add(prefix, access("/dev/kfd", F_OK) == 0 ? "--rocm" : "--nv");
    for (size_t i = 0; i < mounts.count; i++)
        strv_addf(prefix, "--bind=%s", mounts.items[i]);
    strv_add(prefix, image);

    env_unset_matching(env, of_the_running_one);
    env_set(env, "PATH", search_path);
    for (size_t i = 0; i < LENGTH(outer); i++) {
        env_unset(env, outer[i]);
        if (getenv(outer[i]))
            env_set(env, outer[i], getenv(outer[i]));
    }
    return true;
}

/* Completes the words that run a command in the container, and the environment to run them in. */
static bool contain(struct agent *agent, const json_t *client_env, struct strv *prefix,
                    struct strv *env)
{
    AUTO_STRV struct strv overlay = choose_overlay(env, client_env);

    if (!store_overlay(agent, &overlay) ||
        (json_object_get(client_env, "image") && !use_image(agent, client_env, prefix, env)))
        return false;
    if (is_apptainer(prefix->items[0]))
        add_mounts(agent, prefix->items[0], env);
    strv_add(prefix, get_text(client_env, "python"));
    strv_addf(prefix, "%s/" ENTER_SCRIPT, agent->job_folder);
    strv_addf(prefix, "%s/" OVERLAY, agent->job_folder);
    return true;
}

static bool add_setup(struct agent *agent, const char *text, struct strv *argv)
{
    strv_add_all(argv, (char *[]){"/bin/bash", "-c", (char *)source_then_run, "sray", NULL});
    strv_addf(argv, "%s/" SETUP_SCRIPT, agent->job_folder);
    strv_addf(argv, "%s/" SETUP_RESULT, agent->job_folder);
    return store(agent, SETUP_SCRIPT, text, strlen(text));
}

json_t *node_env_build(struct agent *agent, struct strv *argv)
{
    const json_t *client_env = client_env_of(agent);
    const char *setup = get_text_or(client_env, "setup", NULL);
    AUTO_STRV struct strv env = rays_environment(agent);
    AUTO_STRV struct strv prefix = get_strv(client_env, "launcher");

    if ((is_contained(agent) && !contain(agent, client_env, &prefix, &env)) ||
        (setup && !add_setup(agent, setup, argv)))
        return NULL;

    strv_add_all(argv, prefix.items);
    strv_add(argv, get_text(client_env, "python"));
    strv_addf(argv, "%s/" LAUNCH_SCRIPT, agent->job_folder);
    if (agent->starts_fast)
        strv_add(argv, "--fast-start");

    json_t *node_env = record_new();
    const char *directory =
        get_text(is_from_outside(agent) ? agent->container.entry : client_env, "directory");
    if (!node_env_can_use_directory(agent, directory))
        directory = agent->job_folder;
    env_set(&env, "PWD", directory);
    put_strv(node_env, "env", &env);
    put_strv(node_env, "prefix", &prefix);
    put_text(node_env, "directory", directory);
    put(node_env, "container", json_incref(agent->container.entry));
    put(node_env, "limits", json_incref(json_object_get(client_env, "limits")));
    return node_env;
}

const char *node_env_enter(const json_t *node_env, struct strv *argv, struct strv *env)
{
    const json_t *entry = json_object_get(node_env, "container");
    const char *directory = get_text(node_env, "directory");

    if (!entry)
        return directory;
    return container_entry_wrap(entry, argv, env, directory) < 0 ? NULL : "/";
}

static struct strv load_entries(const struct agent *agent, const char *name)
{
    size_t size = 0;
    AUTO_FREE char *path = format("%s/%s", agent->job_folder, name);
    AUTO_FREE char *block = read_file(path, ENVIRONMENT_MAX, &size);

    return strv_unpack(block, size);
}

/* Unlike Ray's own processes, a command waits at the GCS proxy for what it needs. */
static void suit_to_commands(const struct agent *agent, struct strv *env)
{
    AUTO_STRV struct strv all = rays_variables(agent), variables = {0};
    AUTO_STRV struct strv defaults =
        cluster_defaults(agent->daemons.order.prepare.status, FOR_COMMAND);
    const char *proxy = env_get(&all, VARIABLE_PROXY), *tmpdir = env_get(env, "TMPDIR");

    env_set(&variables, "RAY_ADDRESS", proxy ? proxy : "");
    if (tmpdir && json_object_get(client_env_of(agent), "setup"))
        env_set(&variables, VARIABLE_NODE_TMPDIR, tmpdir); /* each node's setup chooses its own */
    if (!is_contained(agent) && env_get(&all, VARIABLE_HOOK)) /* the setup may have replaced it */
        env_set(&variables, VARIABLE_HOOK, env_get(&all, VARIABLE_HOOK));
    variables_apply(env, ADDED_FOR_CLUSTER, &variables, &defaults);
}

void node_env_publish(struct agent *agent, json_t *node_env)
{
    AUTO_STRV struct strv env = load_entries(agent, SETUP_RESULT);

    if (env.count > 0)
        put_text(node_env, "directory", env_get(&env, "PWD"));
    else
        env = get_strv(node_env, "env");
    suit_to_commands(agent, &env);
    put_strv(node_env, "env", &env);

    if (is_contained(agent)) { /* launch.py is past it, so from now on it serves commands */
        AUTO_STRV struct strv overlay = load_entries(agent, OVERLAY);

        suit_to_commands(agent, &overlay);
        store_overlay(agent, &overlay);
    }
    AUTO_FREE char *text = record_encode(node_env);
    store(agent, FOLDER_NODE_ENV, text, strlen(text));
}
