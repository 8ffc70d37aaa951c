/* In sbatch, salloc and srun: refuse what cannot work, and keep one job's cluster from the next. */
#include "plugin/plugin.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "added.h"
#include "handover.h"
#include "values.h"

/* Exits, because Slurm ignores what an `optional` plugin returns. */
void submit_refuse(const char *reason)
{
    slurm_error("%s", reason);
    exit(EXIT_FAILURE);
}

static void unset_with_prefix(const char *prefix)
{
    for (char **entry = environ; entry && *entry;) {
        if (strncmp(*entry, prefix, strlen(prefix)) != 0 || !strchr(*entry, '=')) {
            entry++;
            continue;
        }
        char *name = strndup(*entry, strcspn(*entry, "="));
        if (!name || unsetenv(name) < 0)
            submit_refuse("out of memory");
        free(name);
        entry = environ;
    }
}

void submit_forget_outer_job(void)
{
    added_forget_own(ADDED_FOR_NODE);
    if (spank_context() == S_CTX_ALLOCATOR) {
        added_forget_own(ADDED_FOR_CLUSTER);
        unset_with_prefix(SLURM_OPTION_PREFIX);
        unset_with_prefix(SLURM_INHERITED_PREFIX);
    }
}

static void refuse_file_as_value(const char *name, const char *word)
{
    char reason[512];
    struct stat file;

    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_type *type = option_specs[id].type;
        bool is_folder = id == OPTION_LOGS || id == OPTION_SPILL;
        bool is_checked = id == OPTION_REPORT || (type && type->form == FORM_PLAIN);

        if (option_has_arg(id) == required_argument && strcmp(name, option_specs[id].name) == 0 &&
            (is_folder || (is_checked && !type->accepts(word))) && stat(word, &file) == 0 &&
            S_ISREG(file.st_mode) &&
            snprintf(reason, sizeof(reason),
                     "--ray-%s needs a value, but got the file %.200s; write --ray-%s=%s", name,
                     word, name, type->placeholder) > 0)
            submit_refuse(reason);
    }
}

/* After `sbatch --ray-logs job.sh`, sbatch waits for a script on its input, and only then shows us
 * the option. The search ends at the first word that may be the script. */
void submit_check_for_swallowed_script(void)
{
    static const char letters_with_value[] = "ABCDGJLMNSabcdeimnopqtwx";
    char **words = relaunch_words();

    for (size_t i = 1; words && words[0] && words[i] && words[i][0] == '-' && words[i + 1]; i++) {
        const char *word = words[i];

        if (strncmp(word, "--ray-", strlen("--ray-")) == 0)
            refuse_file_as_value(word + strlen("--ray-"), words[i + 1]);
        else if (strlen(word) == 2 && strchr(letters_with_value, word[1]))
            i++;
    }
}

static void refuse_options_without_way_in(const struct request *request)
{
    char reason[128];

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (request->user.values[id] &&
            snprintf(reason, sizeof(reason), "--ray-%s does nothing alone; add --ray-cluster",
                     option_specs[id].name) > 0)
            submit_refuse(reason);
    }
}

void submit_check(const struct request *request)
{
    char *const *given = request->user.values;
    bool is_from_salloc =
        spank_context() == S_CTX_LOCAL && getenv(SLURM_INHERITED_PREFIX "ray_cluster");

    if (!wants_ray(request)) {
        refuse_options_without_way_in(request);
        return;
    }
    if (request->refusal)
        submit_refuse(request->refusal);
    if (given[OPTION_CLUSTER] && !is_from_salloc && (given[OPTION_WORKERS] || given[OPTION_JOIN]))
        submit_refuse("--ray-cluster starts a new cluster, so give it without --ray-workers or "
                      "--ray-join");
    if (spank_context() == S_CTX_ALLOCATOR && given[OPTION_JOIN] &&
        (given[OPTION_MAX_NODES] || (given[OPTION_REQUEUE] && !is_never(given[OPTION_REQUEUE]))))
        submit_refuse("--ray-max-nodes and --ray-requeue are for the cluster's own job, so give "
                      "them without --ray-join");
}
