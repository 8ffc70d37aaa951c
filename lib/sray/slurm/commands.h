/* sray asks Slurm through its commands, not libslurm, and so is tied to no release of it. */
#ifndef SRAY_SLURM_COMMANDS_H
#define SRAY_SLURM_COMMANDS_H

#include <stdint.h>

#include "util/strv.h"

/* This process's environment, less all that Slurm's commands would take for options. */
struct strv slurm_environment(void);

/* The path of one of Slurm's commands, to be freed; or NULL. */
char *slurm_command_path(const char *name);

/* Runs a command, whose words end with NULL. Returns its output or its complaint, to be freed. */
char *slurm_ask(bool *succeeded, const char *name, ...) __attribute__((sentinel)) NEVER_NULL;

/* Whether a complaint says that the controller did not answer. */
bool slurm_lacked_controller(const char *complaint);

/* The value of the first word KEY=VALUE in scontrol's output, to be freed; "" if there is none. */
char *slurm_field(const char *text, const char *key) NEVER_NULL;

/* Such as "22.05.8", to be freed; "" if Slurm does not say. */
char *slurm_version(void) NEVER_NULL;

/* A node's IPv4 addresses, by Slurm's name for it. */
struct strv slurm_node_addresses(const char *node);

/* Asks for those of many nodes at once, so that the call above need not. */
void slurm_learn_addresses(const struct strv *nodes);

/* A controller can be too busy to answer, as when a large array starts. */
struct patience {
    int64_t deadline;
    unsigned pause;
};

struct patience slurm_patience(int64_t seconds);

/* Sleeps, for longer each time, and says why the first time. False if the time is up. */
bool slurm_wait_to_retry(struct patience *patience, const char *complaint);

#endif
