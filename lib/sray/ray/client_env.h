/* A client env is what Ray starts with on every node: a record of "python", "env", "directory" and
 * "origin" (for people), and perhaps of these:
 *
 *     tmpdir, limits      what the script chose; see util/limits.h
 *     image, mounts       Apptainer's
 *     task                the "step" and "rank" of a client that srun started
 *     changed, head_flags from the client hook: see driver_env.h, and flags for `ray start`
 *     lost_hook           something has taken the hook off its PYTHONPATH
 *     fixed               an option gave the client env, with some of the following
 *     launcher, setup     words, and a script's text
 *     python_option       as the user wrote it
 *     activate            the interpreter's folder goes first on PATH */
#ifndef SRAY_RAY_CLIENT_ENV_H
#define SRAY_RAY_CLIENT_ENV_H

#include <sys/types.h>

#include "util/record.h"

/* That of one of this user's processes on this host. On failure returns NULL; *error, to be freed,
 * is then why its environment cannot be used, or NULL if the process has simply gone. */
json_t *client_env_of_process(pid_t pid, char **error);

/* That of the newest process below `command`, whose environment is what its script has reached. */
json_t *client_env_reached(pid_t command);

/* What python=, setup= and launcher= ask for, or NULL for none. Dies on a bad setup file. */
json_t *client_env_from_settings(const json_t *settings);

/* The Apptainer image that an environment is from, or NULL. NULL too if Apptainer has unpacked it,
 * since that folder is on one node alone. */
const char *client_env_image_in(const struct strv *env);

/* Whether it is that of the `ray` command, which is no driver. */
bool client_env_is_of_command(const json_t *client_env);

/* This process's, with the python3 on its PATH. */
json_t *client_env_own(const char *origin) NEVER_NULL;

#endif
