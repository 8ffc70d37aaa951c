#include "ray/environment.h"

#include <fnmatch.h>
#include <string.h>

#include "added.h"
#include "ray/variables.h"
#include "slurm/job_variables.h"

/* sray(1) has this list under "Variables that are not copied". */
static const char *const never_copied[] = {
    /* Slurm's, and the ranks of MPI and of torch */
    "SLURM*", "_SLURM*", "SRUN_*", "PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "OMPI_MCA_ess*",
    "OMPI_MCA_orte_*", "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "ENVIRONMENT",
    /* A node's */
    "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR", "OMP_NUM_THREADS", "HOSTNAME", "HOST", "TMPDIR",
    "XDG_RUNTIME_DIR", "KRB5CCNAME", "DISPLAY", "SSH_*", "VLLM_HOST_IP", "SLINGSHOT_*",
    /* pyxis's and enroot's, of one step */
    "PYXIS_*", "ENROOT_PID",
    /* A shell's */
    "_", "PWD", "OLDPWD", "SHLVL", "LINES", "COLUMNS",
    /* A cluster's */
    "SRAY_*", "_SRAY_*", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_AUTH_*", "RAY_TMPDIR",
    /* What Ray sets in its own processes */
    "RAY_CLIENT_MODE", "RAY_JOB_ID", "RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_RAYLET_*",
    "PYTHONBREAKPOINT", NULL};

/* With those of slurm/job_variables.c. */
static const char *const from_node[] = {
    /* The job's */
    "SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_USER", "SLURM_JOB_UID", "SLURM_JOB_GID",
    "SLURM_ARRAY_*", "SLURM_SUBMIT_DIR", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME", "SLURM_CONF",
    /* How Slurm is reached */
    "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET", "SRAY_MUNGE_SOCKET",
    /* The node's */
    "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_TMPDIR", "SLURMD_NODENAME", "TMPDIR",
    "KRB5CCNAME", "SLINGSHOT_*", NULL};

/* What activating an environment notes for itself. Interpreters are compared apart from these. */
static const char *const bookkeeping[] = {
    /* Of venv, conda and uv */
    "VIRTUAL_ENV*", "_OLD_VIRTUAL_*", "CONDA_*", "_CONDA_*", "_CE_*", "MAMBA_*", "UV", "UV_RUN_*",
    /* Of modules */
    "LOADEDMODULES", "_LMFILES_", "__MODULES_*", "__LMOD_*", "_ModuleTable*", "BASH_FUNC_*",
    /* Of Apptainer, and the prompt that they all set */
    "APPTAINER_*", "SINGULARITY_*", "USER_PATH", "PS1", "PROMPT_COMMAND", NULL};

static const char *get(void *env, const char *name)
{
    return env_get(env, name);
}

static void unset(void *env, const char *name)
{
    env_unset(env, name);
}

static const struct environment_access access_to_list = {get, unset};

void environment_forget_nodes_defaults(struct strv *env)
{
    const char *port = env_get(env, "VLLM_PORT"), *default_port = env_get(env, VARIABLE_VLLM_PORT);

    if (port && default_port && strcmp(port, default_port) == 0)
        env_unset(env, "VLLM_PORT");
    added_forget(ADDED_FOR_NODE, &access_to_list, env);
}

void environment_forget_added(struct strv *env)
{
    environment_forget_nodes_defaults(env);
    added_forget(ADDED_FOR_CLUSTER, &access_to_list, env);
}

void environment_make_portable(struct strv *env)
{
    environment_forget_added(env);
    env_unset_matching(env, never_copied);
}

const char *environment_chosen_tmpdir(const struct strv *env)
{
    const char *tmpdir = env_get(env, "TMPDIR"), *nodes = env_get(env, VARIABLE_NODE_TMPDIR);

    return tmpdir && *tmpdir && nodes && strcmp(tmpdir, nodes) != 0 ? tmpdir : NULL;
}

bool environment_is_bookkeeping(const char *entry)
{
    return env_matches(entry, bookkeeping);
}

void environment_add_node(struct strv *env, const struct strv *node_env)
{
    for (size_t i = 0; i < node_env->count; i++) {
        if (env_matches(node_env->items[i], from_node) || is_job_variable(node_env->items[i]))
            strv_add(env, node_env->items[i]);
    }
}

/* A search path is no loss if the workers' has all its folders. */
static bool is_covered(const char *name, const char *clients, const char *workers)
{
    if (!workers || fnmatch("*PATH", name, 0) != 0)
        return workers && strcmp(clients, workers) == 0;

    AUTO_STRV struct strv wanted = strv_split(clients, ":"), had = strv_split(workers, ":");
    for (size_t i = 0; i < wanted.count; i++) {
        if (!strv_contains(&had, wanted.items[i]))
            return false;
    }
    return true;
}

struct strv environment_lacking(const struct strv *client, const struct strv *workers)
{
    struct strv names = {0};

    for (size_t i = 0; i < client->count; i++) {
        AUTO_FREE char *name = env_name(client->items[i]);
        const char *value = env_get(client, name);

        if (value && !environment_is_bookkeeping(name) &&
            !is_covered(name, value, env_get(workers, name)))
            strv_add(&names, name);
    }
    return names;
}
