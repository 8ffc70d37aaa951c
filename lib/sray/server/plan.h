/* The leader is the sray process that stands in front of the user's command. It either supervises
 * a cluster or joins another's. Its plan is what it was asked for, and on which nodes. */
#ifndef SRAY_SERVER_PLAN_H
#define SRAY_SERVER_PLAN_H

#include "slurm/settings.h"

enum extent {
    EXTENT_MACHINE, /* outside Slurm */
    EXTENT_JOB,     /* the leader starts agents with srun */
    EXTENT_STEP,    /* the step's other tasks are the agents */
};

struct plan {
    enum extent extent;
    json_t *settings;
    char **command; /* NULL to serve until stopped */
    json_t *pool;   /* for its JOIN, if a pool submitted this job */
    bool is_dry_run;

    /* plan_complete finds these. */
    uint32_t job;
    int64_t step;
    json_t *slurm_job;  /* slurm/job.h; NULL outside Slurm */
    json_t *nodes;      /* those of the job or step; the leader's own first, if it is on one */
    json_t *client_env; /* if the settings give one */
    char *logs;         /* the folder for logs that are kept */
    bool is_interactive, is_on_its_nodes;
};

/* Dies if the request cannot work. */
void plan_complete(struct plan *plan);

/* The file that the pools' jobs print to, to be freed. */
char *plan_pool_output(const struct plan *plan);

#endif
