/* Runs one of sray's subcommands on a cluster's nodes, with the job's share of each. */
#ifndef SRAY_COMMANDS_REMOTE_H
#define SRAY_COMMANDS_REMOTE_H

#include "base/record.h"

struct remote {
    char *const *arguments; /* sray's, up to NULL; the node's job id is put after the first */
    bool on_all_nodes;      /* and not the head alone; stdin is then closed */
    bool wants_terminal;
    int output; /* a descriptor for stdout, or 0 for this process's */
};

/* `status` is the cluster's record. Returns the first wait status that is not 0, or 0. */
int remote_run(const json_t *status, const struct remote *remote);

#endif
