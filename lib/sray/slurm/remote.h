/* Runs one of sray's subcommands on a cluster's nodes, with the job's share of each. */
#ifndef SRAY_SLURM_REMOTE_H
#define SRAY_SLURM_REMOTE_H

#include <sys/types.h>

#include "util/record.h"

struct remote {
    char *const *arguments; /* sray's, up to NULL; the node's job id is put after the first */
    const char *node;       /* in place of the head, or NULL */
    bool on_all_nodes;      /* and not the head alone; stdin is then closed */
    bool wants_terminal;
    bool is_detached;  /* the terminal's signals do not reach it */
    int input, output; /* descriptors for stdin and stdout, or 0 for this process's */
};

/* `status` is the cluster's record. Returns the first wait status that is not 0, or 0. */
int remote_run(const json_t *status, const struct remote *remote);

/* Its parts, for a caller that talks with the nodes meanwhile, and then waits for each child. */
json_t *remote_steps(const json_t *status, bool all) NEVER_NULL;
pid_t remote_start(const json_t *step, const struct remote *remote);

#endif
