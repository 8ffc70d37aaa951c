/* What a job or a step asks of pyxis, as a record of "flags" (srun's), "variables" and "directory",
 * to which its relative paths refer. With those, sray has pyxis start the same container itself. */
#ifndef SRAY_SLURM_PYXIS_H
#define SRAY_SLURM_PYXIS_H

#include "util/record.h"

/* That record, for a process in such a container. */
#define VARIABLE_CONTAINER "SRAY_CONTAINER"

/* Where a job's settings have it, with the "node" of its command, and the "script" if that is one.
 */
#define SETTING_CONTAINER "container"

/* Removes pyxis's flags from the first `count` words, and returns them, each as one word. */
struct strv pyxis_take_flags(struct strv *words, size_t count);

/* From those flags, and the variables that pyxis and enroot read. NULL if they name no container.
 */
json_t *pyxis_request(const struct strv *flags, const struct strv *env, const char *directory);

/* The value of its last flag --container-NAME, which may be shortened; or NULL. */
const char *pyxis_value(const json_t *request, const char *name);

/* What the container is for. Only the command's is saved, or may be one that already runs. */
enum container_use {
    CONTAINER_FOR_COMMAND,
    CONTAINER_FOR_RAY
};
struct strv pyxis_flags(const json_t *request, enum container_use use);

/* The flag to go after those, with the user's mounts and these, each at its own path. To be freed.
 */
char *pyxis_mounts_flag(const json_t *request, const struct strv *folders,
                        const struct strv *read_only) NEVER_NULL;

/* Whether --container-mounts can name the path. */
bool pyxis_can_mount(const char *path);

#endif
