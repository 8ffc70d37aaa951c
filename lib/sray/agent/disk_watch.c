/* Trouble with the node's folders, of which Ray says nothing, or nothing that names the cause. */
#include <sys/stat.h>
#include <unistd.h>

#include "agent/state.h"
#include "ray/scripts.h"
#include "util/files.h"

enum {
    LOOK_EVERY_MS = 15000,
    SHM_NEARLY_FULL = 1 << 20
};

/* Its scripts are as old as anything in it, so a cleaner that goes by age takes them first. */
bool disk_has_lost_folder(const struct agent *agent)
{
    AUTO_FREE char *oldest = format("%s/" LAUNCH_SCRIPT, agent->job_folder);

    return access(oldest, F_OK) < 0;
}

char *disk_problem(const struct agent *agent)
{
    if (disk_has_lost_folder(agent)) {
        return format("something removed files of the running cluster from %s; ask your admin to "
                      "keep cleaners away from sray.* there, or for another tmpdir=",
                      agent->folder);
    }
    if (free_space(agent->folder) > 0)
        return NULL;
    return format("the disk of %s is full; free some of it, or ask your admin for another tmpdir=",
                  agent->folder);
}

/* The object store takes its pages only as it fills. */
void disk_warn_of_full_shm(struct agent *agent)
{
    if (!agent->daemons.node_env || !is_folder("/dev/shm") ||
        free_space("/dev/shm") >= SHM_NEARLY_FULL)
        return;
    agent_report(agent, MESSAGE_WARNING,
                 "/dev/shm has filled up since the start, so a process that stores an object dies "
                 "of SIGBUS; free some of it, or lower --ray-object-store");
}

/* Ray would wait for ever for workers that cannot open their logs or their token. */
static void look(void *context)
{
    struct agent *agent = context;

    if (agent->state != AGENT_RUNS_RAY)
        return;
    disk_warn_of_full_shm(agent);

    AUTO_FREE char *problem = disk_problem(agent);
    if (problem)
        link_send(agent->link,
                  &(struct message){MESSAGE_FAILED, .failed = {problem, .for_good = true}});
    else
        disk_watch_start(agent);
}

void disk_watch_start(struct agent *agent)
{
    timer_start(&agent->disk_watch, LOOK_EVERY_MS, look, agent);
}
