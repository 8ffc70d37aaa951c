/* What /proc says of this user's processes. A process that has gone gives empty answers. */
#ifndef UTIL_PROCFS_H
#define UTIL_PROCFS_H

#include <sys/types.h>

#include "util/strv.h"

struct pids {
    pid_t *items;
    size_t count;
};

struct process_stat {
    pid_t pid, parent;
    int64_t started;
    int64_t cpu_ms, children_cpu_ms; /* the second is of those that it has waited for */
    bool is_forked;                  /* and it has run no other program since */
    char name[16];
};

/* Of all that live, this one included, oldest first. To be freed. */
struct process_stat *procfs_own_stats(size_t *count) NEVER_NULL;
int procfs_by_age(const void *left, const void *right);

/* The resident bytes that are of no file and no shared segment, nor still shared with the
 * process that it was forked from. */
int64_t procfs_private_memory(const struct process_stat *process);

/* Its pid as it sees it, which in a container can differ. */
pid_t procfs_inner_pid(pid_t pid);

/* The ids of its threads. */
struct strv procfs_threads(pid_t pid);

/* All living descendants, oldest first. The caller frees `items`. */
struct pids procfs_descendants(pid_t ancestor);

/* The processes from `top` down that have a program of that name below them. */
struct pids procfs_waiting_for(pid_t top, const char *program);

/* Those whose environment has every one of `entries`, each a NAME=VALUE. */
struct pids procfs_with_environment(const struct strv *entries);

/* Signals and frees the list, and returns how long it was. */
size_t pids_signal(struct pids pids, int signal);

/* A file of strings, "environ" or "cmdline"; and a link, such as "cwd", to be freed, or NULL. */
struct strv procfs_strings(pid_t pid, const char *name);
char *procfs_link(pid_t pid, const char *name);

/* The path in /proc of a file that it has open, whose name fits a pattern; to be freed, or NULL. */
char *procfs_open_file(pid_t pid, const char *pattern);

/* A process of this user's that holds the socket, or 0. */
pid_t procfs_socket_holder(unsigned long inode);

#endif
