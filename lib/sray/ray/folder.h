/* A cluster's private folder, which has the same path on every node.
 *
 *     TMPDIR/sray.RANDOM/token
 *                        ray/           Ray's --temp-dir
 *                        packages       a link to where Ray installs packages, which goes too
 *                        tmpdir         a link to the node's own TMPDIR, for the client hook
 *                        stacks/        where each Python writes its own; see inspect/dumps.h
 *                        tracer         a link whose text is an agent's pid
 *                        job-ID-NODE/   one for each agent that sees this folder
 *                            start.log  what `ray start` printed
 *                            spill      a link to the spill folder, which goes with this one
 *                            keep-logs  a link to where the logs go if this one goes untended
 *
 * Each process that uses it holds a shared lock, so whoever finds no lock may remove it. */
#ifndef SRAY_RAY_FOLDER_H
#define SRAY_RAY_FOLDER_H

#include <stdint.h>

#include "util/strv.h"

#define FOLDER_TOKEN "token"
#define FOLDER_RAY "ray"
#define FOLDER_PACKAGES "packages"
#define FOLDER_TMPDIR "tmpdir"
#define FOLDER_TRACER "tracer"
#define FOLDER_STACKS "stacks.txt" /* among the logs */
#define FOLDER_HOSTFILE "hostfile"
#define FOLDER_START_LOG "start.log"
#define FOLDER_SPILL "spill"
#define FOLDER_KEEP_LOGS "keep-logs"
#define FOLDER_CONTAINER "container" /* agent/container_entry.h */
#define FOLDER_CONTAINER_PIPE "container-pipe"
#define FOLDER_NODE_ENV "surroundings" /* what `sray exec` enters */

/* Paths, to be freed. */
char *folder_new_path(const char *tmpdir) NEVER_NULL;
char *folder_of_job(const char *folder, uint32_t job, const char *node) NEVER_NULL;

/* Makes or enters the folder, with the token in it unless that is "". Returns the lock's
 * descriptor, or -1 with errno set: EPERM if the folder is not this user's alone. */
int folder_open(const char *path, const char *token);

/* Whether the folder that was locked is gone, and this user has made another in its place. */
bool folder_is_replaced(const char *path, int lock);

/* Removes a tree, or says why it cannot. */
void remove_or_complain(const char *path);

/* Keeps the logs if keep-logs is there, and removes a job's part and its spill folder. */
void folder_close_job(const char *job_folder);

/* Closes its jobs and removes it, or all this user's in `tmpdir`, unless someone holds it. */
void folder_remove_if_unused(const char *path);
void folder_sweep(const char *tmpdir);

#endif
