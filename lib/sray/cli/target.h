/* The cluster that a subcommand acts on. These calls die, with the reason, on any failure. */
#ifndef SRAY_CLI_TARGET_H
#define SRAY_CLI_TARGET_H

#include "proto/channel.h"

struct target {
    struct channel *channel;
    uint32_t job;    /* the cluster's */
    bool is_outside; /* this process is not in the cluster's job */
    bool is_own;     /* this runs as part of its command */
    bool is_guests;  /* the job that was named, or this one, only lends it nodes */
};

/* `job` is the value of --job, or NULL for the job that this runs in. */
struct target target_find(const char *job);

/* Takes over a request, and returns the answer. A target is good for one. */
json_t *target_ask(struct target *target, json_t *request) NEVER_NULL;

/* The same, but the supervisor sees the connection for as long as this process lives. */
json_t *target_ask_and_stay(struct target *target, json_t *request) NEVER_NULL;

/* Both return a STATUS message, of "status" and "token". The second first starts Ray, if need be,
 * in the environment that the job's command has reached. */
json_t *target_status(const char *job) NEVER_NULL;
json_t *target_running_status(const char *job) NEVER_NULL;

#endif
