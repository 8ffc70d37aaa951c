/* What to ask Slurm for next time. */
#ifndef SRAY_USAGE_ADVICE_H
#define SRAY_USAGE_ADVICE_H

#include "util/record.h"

/* What the report does not show. */
struct advice_facts {
    bool is_whole_job;      /* so that the job's flags are what sized the cluster */
    bool is_whole_work;     /* a command that is not a shell ran once, and was not stopped */
    bool has_memory;        /* Slurm allocates it */
    int64_t seconds_before; /* for which the job had run when the cluster began */
    const char *gpu_type;   /* or NULL */
};

/* A list of records, each with a "reason" and its "sbatch" lines, of which there may be none. */
json_t *advice_for(const json_t *report, const struct advice_facts *facts) NEVER_NULL;

#endif
