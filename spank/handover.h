/* How the plugin tells sray about the task that it wraps. Before Slurm 23.11 a task's argv cannot
 * grow, so it all goes in the environment; sray removes it before the command runs. */
#ifndef SPANK_HANDOVER_H
#define SPANK_HANDOVER_H

#include "util/exit_status.h"

#define HANDOVER_PREFIX "_SRAY_"

/* HANDOVER_JOB for a batch script or an interactive step, else HANDOVER_STEP. */
#define HANDOVER_TASK HANDOVER_PREFIX "TASK"
#define HANDOVER_JOB "job"
#define HANDOVER_STEP "step"

#define HANDOVER_OPTION HANDOVER_PREFIX "OPTION_"      /* and the option's name */
#define HANDOVER_COMMAND HANDOVER_PREFIX "COMMAND"     /* the argv[0] that sray's path replaced */
#define HANDOVER_COMPONENT HANDOVER_PREFIX "COMPONENT" /* the id of this part of a job */
#define HANDOVER_MEMORY HANDOVER_PREFIX "MEMORY"       /* the step's, on this node, in MB */
#define HANDOVER_CORES HANDOVER_PREFIX "CORES"         /* likewise, in Slurm's numbering */

/* Set by sray on the steps of its agents, after which the plugin sweeps. */
#define HANDOVER_SWEEP HANDOVER_PREFIX "SWEEP"
/* Likewise, to have HANDOVER_MEMORY and HANDOVER_CORES where Slurm will not tell the leader. */
#define HANDOVER_ASK_SHARE HANDOVER_PREFIX "ASK_SHARE"
/* Also by sray, before the name of each variable that describes the job and not the step. */
#define HANDOVER_JOB_VARIABLE HANDOVER_PREFIX "JOB_"

/* What srun itself hands to its step has a name that --export=NONE keeps. */
#define HANDOVER_STEP_PREFIX "SLURM_SRAY_"
#define HANDOVER_KEYS HANDOVER_STEP_PREFIX "KEYS" /* for a site with no munge; see proto/keys.h */
#define HANDOVER_POOL HANDOVER_STEP_PREFIX "POOL" /* from sbatch, to a pool's job */
#define HANDOVER_PYXIS_FLAGS HANDOVER_STEP_PREFIX "PYXIS" /* taken off its command line */
#define HANDOVER_HIDDEN HANDOVER_STEP_PREFIX "HIDDEN_"    /* before each of pyxis's variables */

/* Why srun goes through `sray _srun`: its step is a cluster, or may be a client of one. */
#define HANDOVER_SRUN_CLUSTER "cluster"
#define HANDOVER_SRUN_CLIENT "client"
#define HANDOVER_CONNECTED HANDOVER_PREFIX "CONNECTED" /* the pid of one that has, as a client */

/* For an sbatch, salloc or srun that needs no --dependency added, and is not to be run again. It
 * holds how many words of the command line come before the script's. */
#define HANDOVER_RESUBMITTED HANDOVER_PREFIX "RESUBMITTED"

/* Set by sray on an srun whose step a container depends on. */
#define HANDOVER_OUTLAST HANDOVER_PREFIX "OUTLAST"

/* srun insists on a command, so the plugin adds this word, and sray takes it off. It is a link to
 * sray, since a site may have srun check that the command exists. Needs paths.h. */
#define HANDOVER_LAST_WORD HELPER_FOLDER "/ray-workers"

/* Slurm's two variables for each of our options start with these. Later sruns read the second. */
#define SLURM_OPTION_PREFIX "_SLURM_SPANK_OPTION_ray_"
#define SLURM_INHERITED_PREFIX "SLURM_SPANK_" SLURM_OPTION_PREFIX
#define PYXIS_OPTION_PREFIX "_SLURM_SPANK_OPTION_pyxis_"
#define PYXIS_INHERITED_PREFIX "SLURM_SPANK_" PYXIS_OPTION_PREFIX
#define PYXIS_VARIABLE_PREFIX "PYXIS_CONTAINER_" /* of its own defaults */
#define PYXIS_NETWORK_REFUSAL                                                                      \
    "with --container-unshare=net, Ray cannot reach the other nodes; drop it"

enum {
    KEY_LENGTH = 64 /* characters, of 5 bits each */
};

#endif
