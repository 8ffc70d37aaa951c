/* The variables that lead to a cluster. Each call takes its status record. */
#ifndef SRAY_RAY_VARIABLES_H
#define SRAY_RAY_VARIABLES_H

#include "util/env.h"
#include "util/record.h"

/* Tell sray's commands, inside a job, where its cluster is. */
#define VARIABLE_CONTROL "SRAY_CONTROL"
#define VARIABLE_JOB "SRAY_JOB"
/* And which job and step started the command. A joined job's are not its cluster's. */
#define VARIABLE_OWN_JOB "SRAY_OWN_JOB"
#define VARIABLE_OWN_STEP "SRAY_OWN_STEP"

/* For the client hook, and to tell the user's values from the node's. */
#define VARIABLE_PROXY "SRAY_ADDRESS"
#define VARIABLE_HOSTS "SRAY_HOSTS"
#define VARIABLE_VLLM_PORT "SRAY_VLLM_PORT"     /* VLLM_PORT, while that is sray's default */
#define VARIABLE_NODE_TMPDIR "SRAY_NODE_TMPDIR" /* TMPDIR, before any script could change it */

enum audience {
    FOR_OUTSIDER, /* a shell outside the job, which does not have its files */
    FOR_COMMAND,
    FOR_RAY, /* its daemons and so its workers, which bypass the GCS proxy */
};

/* JOBID[.STEP], and the nodes' names and addresses with commas between; both to be freed. */
char *cluster_job(const json_t *status) NEVER_NULL;
char *cluster_hosts(const json_t *status) NEVER_NULL;

/* `hosts` is from cluster_hosts, so that `status` needs no list of nodes. */
struct strv cluster_variables(const json_t *status, const char *hosts, enum audience audience);

/* The defaults of an audience, which yield to the user's own values. */
struct strv cluster_defaults(const json_t *status, enum audience audience);

/* The new values of the lists, such as PYTHONPATH, that `variables` call for adding to. */
struct strv variables_extensions(const struct strv *env, const struct strv *variables);

/* Sets variables, their extensions and defaults (or NULL), and notes them in `list_name`; see
 * added.h. */
void variables_apply(struct strv *env, const char *list_name, const struct strv *variables,
                     const struct strv *defaults);

/* The text of the MPI hostfile, to be freed. */
char *cluster_hostfile(const json_t *status) NEVER_NULL;

#endif
