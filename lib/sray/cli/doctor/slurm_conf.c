#include "cli/doctor/slurm_conf.h"

#include <stdlib.h>

#include "cli/doctor/verdicts.h"
#include "slurm/config.h"
#include "slurm/settings.h"

enum {
    STEPS_WANTED = 100
};

static void warn(json_t *verdicts, const char *text, const char *fix)
{
    verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "slurm.conf", "%s", text), "%s", fix);
}

static long number_of(const char *config, const char *key, long fallback)
{
    AUTO_FREE char *value = config_value(config, key);

    return value ? strtol(value, NULL, 10) : fallback;
}

void check_slurm_conf(json_t *verdicts, const char *config)
{
    bool counts_shared_memory_once = config_has(config, "JobAcctGatherParams", "UsePss") ||
                                     config_has(config, "JobAcctGatherParams", "NoShared");

    if (config_has(config, "CommunicationParameters", "DisableIPv4")) {
        verdict_set_fix(
            verdict_add(verdicts, LEVEL_PROBLEM, "slurm.conf",
                        "CommunicationParameters=DisableIPv4, and a cluster needs IPv4"),
            "an admin gives the nodes IPv4 addresses too");
    }
    if (config_has(config, "JobAcctGatherParams", "OverMemoryKill")) {
        warn(verdicts,
             counts_shared_memory_once
                 ? "with JobAcctGatherParams=OverMemoryKill, one greedy task ends the whole cluster"
                 : "with JobAcctGatherParams=OverMemoryKill, one greedy task ends the whole "
                   "cluster, "
                   "and the object store counts once for each worker",
             "an admin limits memory with ConstrainRAMSpace=yes in cgroup.conf instead");
    }
    if (number_of(config, "VSizeFactor", 0) > 0) {
        warn(
            verdicts,
            "VSizeFactor limits address space, of which each of Ray's processes reserves gigabytes",
            "ask for more memory, or an admin sets it to 0");
    }
    if (number_of(config, "MaxStepCount", STEPS_WANTED) < STEPS_WANTED) {
        warn(verdicts,
             "MaxStepCount is low, and a cluster, its containers and `sray exec` each take steps",
             "an admin raises it");
    }
    if (number_of(config, "WaitTime", 0) > 0) {
        warn(verdicts,
             "with WaitTime, srun ends `sray run` and `sray doctor` once their spare tasks have "
             "exited",
             "give srun --wait=0 for those two; the plugin's options need nothing");
    }
    if (config_has(config, "ProctrackType", "proctrack/pgid")) {
        warn(verdicts,
             "with ProctrackType=proctrack/pgid, Slurm neither suspends nor accounts for Ray's "
             "processes",
             "an admin uses proctrack/cgroup");
    }
}

/* JobRequeue=0 alone is common, and a job that asks for --ray-requeue is told of it. */
void check_slurm_conf_against(json_t *verdicts, const char *config, const json_t *settings)
{
    if (setting_seconds(settings, OPTION_REQUEUE) > 0 && config_has(config, "JobRequeue", "0")) {
        warn(verdicts, "with JobRequeue=0, the site's requeue= warns jobs but cannot requeue them",
             "give sbatch --requeue, or an admin sets JobRequeue=1");
    }
}
