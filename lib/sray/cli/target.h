/* The cluster that a subcommand acts on. These calls die, with the reason, on any failure. */
#ifndef SRAY_CLI_TARGET_H
#define SRAY_CLI_TARGET_H

#include "proto/tunnel.h"

struct target {
    struct channel *channel;
    struct supervisor_address supervisor;
    bool is_outside; /* this process is not in the cluster's job */
    bool is_own;     /* this runs as part of its command */
    bool is_joined;  /* the job that was named, or this one, only lends it nodes */
};

/* `job` is the value of --job. NULL stands for the job that this runs in, or outside a job for the
 * user's only cluster. */
struct target target_find(const char *job);

/* The same for a subcommand that changes the cluster, and so never guesses which. */
struct target target_find_to_change(const char *job, const char *subcommand);

/* The user's clusters, or those whose job has the name; see slurm/own_jobs.h. */
json_t *target_list(const char *name) NEVER_NULL;

/* The id that a value of --job stands for, to be freed. */
char *target_job_id(const char *job) NEVER_NULL;

/* Returns the answer, to be cleared. A target is good for one request. */
struct message target_ask(struct target *target, const struct message *request);

/* The same, but the supervisor sees the connection for as long as this process lives. */
struct message target_ask_and_stay(struct target *target, const struct message *request);

/* Both return a STATUS. The second first starts Ray, if need be,
 * in the environment that the job's command has reached. */
struct message target_status(const char *job);
struct message target_running_status(const char *job);

#endif
