/* Slurm's filename patterns, such as %x-%j, in the names of folders. */
#ifndef SRAY_SLURM_PATTERN_H
#define SRAY_SLURM_PATTERN_H

#include <stdint.h>

#include "util/memory.h"
#include "values.h"

struct pattern_facts {
    uint32_t job;                   /* 0 outside Slurm */
    uint32_t array_job, array_task; /* array_job is 0 outside an array */
    int64_t step;                   /* negative for the whole job */
    uint32_t restarts, node_number;
    const char *user, *node;
    const char *job_name, *sluid; /* or NULL */
};

/* What this process knows by itself, in a job with that id: nothing of an array or a step. */
struct pattern_facts pattern_facts_here(uint32_t job);

/* To be freed. No fact can add a level to the path, or lead out of it. */
char *pattern_expand(const char *pattern, const struct pattern_facts *facts) NEVER_NULL;

#endif
