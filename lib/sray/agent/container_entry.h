/* The way into a running container of container.h, which its agent keeps in the job's folder. It is
 * a record of "pid", "srun", "folder", "directory", and the variables that the image has "set" and
 * "unset". Whoever has the named pipe beside it open for writing keeps the container running. */
#ifndef SRAY_AGENT_CONTAINER_ENTRY_H
#define SRAY_AGENT_CONTAINER_ENTRY_H

#include <sys/types.h>

#include "util/record.h"

/* `pid` is the process that waits in it, and `given` the environment that its srun had. */
json_t *container_entry_new(pid_t pid, pid_t srun, const struct strv *given, const char *folder)
    NEVER_NULL;

/* The pipe's path, to be freed. */
char *container_entry_pipe(const char *folder) NEVER_NULL;

/* Returns a new pipe, open for writing; or -1 with errno set. */
int container_entry_make_pipe(const char *folder);

/* Returns 0, or -1 with errno set. */
int container_entry_store(const json_t *entry);

/* Keeps it running until *pipe is closed. NULL if that folder has none. */
json_t *container_entry_hold(const char *folder, int *pipe);

/* Closes the pipe, and waits until pyxis has saved and removed the container. */
void container_entry_release(const json_t *entry, int *pipe);

/* Changes an environment from outside as pyxis would. */
void container_entry_apply(const json_t *entry, struct strv *env);

/* This process's path for one inside, to be freed. `entry` may be NULL, for no container. */
char *container_entry_path(const json_t *entry, const char *path) NEVER_NULL;

#define ENROOT_ADVICE "put enroot on the job's PATH"

/* Replaces a command and its environment with those that run it inside, in `directory`. Returns 0,
 * or -1 with errno set. */
int container_entry_wrap(const json_t *entry, struct strv *argv, struct strv *env,
                         const char *directory);

#endif
