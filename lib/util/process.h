/* Starting other programs. Nothing here goes through a shell. */
#ifndef UTIL_PROCESS_H
#define UTIL_PROCESS_H

#include <sys/types.h>

#include "util/record.h"

/* For the descriptors of a launch. Any other value is a descriptor to hand over. */
enum {
    FD_INHERIT = 0,
    FD_NULL = -1
};

struct launch {
    char *const *argv;      /* argv[0] is looked up on the PATH of `env` */
    const struct strv *env; /* NULL for this process's */
    const char *directory;  /* NULL for this process's */
    const json_t *limits;   /* likewise; see limits.h */
    int input, output, errors;
    bool detached; /* in a session of its own, deaf to the SIGUSR1 and SIGUSR2 of `--signal` */
    bool many_descriptors; /* as many as the hard limit allows */
};

/* Returns the child, or -1 with errno saying why the program could not be run. */
pid_t process_start(const struct launch *launch);

/* Becomes the program. Returns only on failure, with errno set. */
void process_become(const struct launch *launch);

/* The exit status with which a shell reports that errno. */
int process_failure_status(int error);

/* Waits for a child and returns its wait status. */
int process_wait(pid_t pid);

/* Runs a program to its end, and returns what it wrote to stdout and stderr, to be freed. If it is
 * silent for some seconds, says `if_slow`, unless that is NULL. */
char *process_output(char *const *argv, const struct strv *env, const char *if_slow,
                     bool *succeeded) NEVER_NULL;

/* "exited with status 1" or "was killed by signal 9 (Killed)", to be freed. */
char *process_describe(int wait_status) NEVER_NULL;

/* Ends this process as a child ended: with its status, or by its signal. */
_Noreturn void process_exit_like(int wait_status);

/* Where a program is on a search path, with links unresolved, to be freed; or NULL. Relative
 * entries are taken from `directory`. */
char *process_find(const char *name, const char *search_path, const char *directory);

bool is_shell(const char *program);

/* This program's own path. */
const char *process_self(void) NEVER_NULL;

/* Lets this process hold as many descriptors as it may. Children get the limit that it had. */
void process_raise_descriptor_limit(void);

#endif
