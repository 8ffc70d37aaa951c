/* The variables that lead to a cluster. Each call takes its status record. */
#ifndef SRAY_RAY_VARIABLES_H
#define SRAY_RAY_VARIABLES_H

#include "base/env.h"
#include "base/record.h"

/* Tell sray's commands, inside a job, where its cluster is. */
#define VARIABLE_CONTROL "SRAY_CONTROL"
#define VARIABLE_JOB "SRAY_JOB"
/* And which job and step started the command. A guest's are not its cluster's. */
#define VARIABLE_OWN_JOB "SRAY_OWN_JOB"
#define VARIABLE_OWN_STEP "SRAY_OWN_STEP"

enum audience {
    FOR_OUTSIDER, /* a shell outside the job, which does not have its files */
    FOR_COMMAND,
    FOR_RAY, /* its daemons and so its workers, which bypass the gate */
};

struct strv cluster_variables(const json_t *status, enum audience audience);

/* The defaults of an audience, which yield to the user's own values. */
struct strv cluster_defaults(const json_t *status, enum audience audience);

/* Sets variables and defaults, and lists them in `list_name` (added.h). Either may be NULL. */
void variables_apply(struct strv *env, const char *list_name, const struct strv *variables,
                     const struct strv *defaults);

/* The text of the MPI hostfile, to be freed. */
char *cluster_hostfile(const json_t *status) NEVER_NULL;

#endif
