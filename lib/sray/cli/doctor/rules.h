/* The doctor's decisions. Each adds its verdicts to a list, from facts that others have gathered.
 *
 * An "ok" holds no figure that varies between healthy nodes, so that they all share one line. */
#ifndef SRAY_CLI_DOCTOR_RULES_H
#define SRAY_CLI_DOCTOR_RULES_H

#include "cli/doctor/verdicts.h"
#include "util/strv.h"

#define UNLIMITED INT64_MAX

struct limits {
    int64_t open_files, processes, address_space;
};

struct software {
    const char *path;
    const char *python, *ray; /* versions; NULL for one that did not run */
    const char *complaint;    /* why not */
    bool has_dashboard;
    bool is_on_network; /* Ray's own files */
};

/* Which of the commands that some features run are installed. */
struct tools {
    bool has_sbatch, has_eu_stack;
};

struct place {
    const char *path;
    int error; /* the errno of making something there, or 0 */
    int64_t room;
    bool is_in_memory, is_on_network;
};

/* `built_for` is the plugin's SLURM_VERSION_NUMBER; `slurm` is a version such as "22.05.8". Returns
 * whether they go together, and adds a verdict only if not. */
bool check_plugin_version(json_t *verdicts, const char *path, uint32_t built_for,
                          const char *slurm);

void check_software(json_t *verdicts, const struct software *software, bool needs_tokens);
void check_limits(json_t *verdicts, const struct limits *limits, int64_t cpus);
void check_shm(json_t *verdicts, const char *object_store, int64_t memory, int64_t room);
void check_tmpdir(json_t *verdicts, const struct place *place);
void check_spill(json_t *verdicts,
                 const struct place *place); /* its path is NULL if none was found */

/* These four add a verdict only for what is wrong. `settings` are the site's. */
void check_features(json_t *verdicts, const struct software *software, const json_t *settings);
void check_tools(json_t *verdicts, const struct tools *tools, const json_t *settings);
void check_hook(json_t *verdicts, const char *problem, const json_t *settings);
void check_rdma(json_t *verdicts, const struct strv *warnings);

/* With no job to try it in, the working directory is rated by its file system. */
void check_directory(json_t *verdicts, const struct place *place);

/* Adds a problem if the nodes' verdicts name several versions of Ray or Python. */
void check_agreement(json_t *verdicts);

#endif
