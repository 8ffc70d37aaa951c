/* What the agent's files share. */
#ifndef SRAY_AGENT_STATE_H
#define SRAY_AGENT_STATE_H

#include "agent/cleanup.h"
#include "agent/container.h"
#include "core/agent.h"
#include "inspect/processes.h"
#include "proto/link.h"
#include "proto/tunnel.h"
#include "slurm/cgroup.h"
#include "util/lines.h"
#include "util/procfs.h"

struct daemons {
    struct child launcher; /* launch.py, behind any setup script and launcher */
    struct lines output;
    int orders, log;
    int gcs_port;             /* 0 except on the head */
    struct message order;     /* their PREPARE */
    json_t *node_env;         /* what they started in: node_env.h */
    struct strv env;          /* as launch.py found it */
    struct message giving_up; /* launch.py's own account */
    int64_t oom_kills;        /* before they started */
    struct timer reaping;
    int64_t launched_at, kill_at;
    bool has_started, is_draining;
};

struct worker_pause {
    struct pids stopped;
    int64_t since; /* the memory has been past Ray's threshold; or 0 */
};

#define MEMINFO_LIBRARY HELPER_FOLDER "/meminfo.so"
struct memory_watch {
    struct memory_group group;
    struct timer timer;
    struct worker_pause pause;
    int figures;
    int64_t cpus, megabytes_left, peak;
    bool is_library_linked; /* and not copied */
};

struct log_upload {
    struct strv names;
    size_t next;
    bool has_begun;
    int fd;
};

struct stack_taker {
    struct child child;
    struct lines output;
    json_t *stacks;
};

struct agent {
    enum agent_state state;
    uint32_t job;
    bool is_head, is_of_step;
    struct strv env; /* as Slurm set it */
    struct link *link;
    struct supervisor_address supervisor;
    struct hardware *hardware;
    char *folder, *job_folder, *spill, *logs;
    char *packages; /* or NULL, if the folder is on a disk */
    int folder_lock;
    struct cleanup cleanup;
    char *interface, *address;
    char *probed_head;
    struct watch probe;
    struct timer probe_limit;
    json_t *share; /* slurm/job.h */
    struct container container;
    bool should_outlive_sigterm;
    bool starts_fast;
    bool has_jobs_container;        /* and not a client's */
    struct message after_container; /* a SURVEYED to send, or a PREPARE to carry out */
    struct timer slow_container;
    struct daemons daemons;
    struct timer disk_watch;
    struct memory_watch memory;
    json_t *known_clients; /* from a pid to whether it is a driver */
    json_t *ended_clients; /* their pids; they may call again before they are gone */
    struct log_upload upload;
    struct meter *meter;
    struct stack_taker stack_taker;
};

/* agent.c: does what core/agent.c decides. `cause` is the order, or the report to be sent. */
void agent_take(struct agent *agent, enum agent_input input, const struct message *cause);

/* Sends a FAILED or a WARNING. */
void agent_report(struct agent *agent, enum message_type type, const char *pattern, ...)
    PRINTF_LIKE(3);

/* survey.c: the node's share, folders and network. */
void survey_node(struct agent *agent, const struct message *order);
void survey_probe_network(struct agent *agent, const struct message *order);
struct strv survey_node_variables(const struct agent *agent, const struct strv *users_env);

/* daemons.c: Ray's processes. Their end and that of launch.py are inputs to agent_take. */
void daemons_launch(struct agent *agent, const struct message *order);
void daemons_order(struct agent *agent, const struct message *order);
void daemons_end(struct agent *agent, int64_t grace_ms);

/* containers.c: the first sends `report` once the container runs. If the second returns false, it
 * calls daemons_launch when it would be true. */
void containers_start_jobs(struct agent *agent, json_t *request, const struct message *report);
bool containers_are_ready(struct agent *agent, const struct message *prepare);

/* disk_watch.c: a problem, to be freed, is one with which Ray cannot go on; or NULL. */
void disk_watch_start(struct agent *agent);
char *disk_problem(const struct agent *agent);
bool disk_has_lost_folder(const struct agent *agent);
void disk_warn_of_full_shm(struct agent *agent);

/* memory_watch.c: does nothing unless Slurm limits the job's memory. */
void memory_watch_start(struct agent *agent, int64_t cpus);

/* sigterm.c: has Ray outlive Slurm's SIGTERM, where that is wanted and can be done. */
void sigterm_prepare(const struct agent *agent);
bool sigterm_is_outlived(const struct agent *agent);

/* worker_pause.c: after each look at the memory. */
void worker_pause_update(struct agent *agent, int64_t used, int64_t total);

/* drivers.c: answers a DRIVER. */
void drivers_send_settings(struct agent *agent, const struct message *question);

/* packages.c: the first before Ray starts, and the second after. */
void packages_make_folder(struct agent *agent);
void packages_move_to_disk(struct agent *agent);

/* clients.c: who is at the GCS proxy. */
void clients_identify(struct agent *agent, const json_t *connections);
bool clients_any_runs(const struct agent *agent); /* that a signal to the steps spares */
void client_end(struct agent *agent, pid_t pid);

/* meter.c: the order is a SAMPLE or a LOOK. The last sends a last SAMPLED. */
struct processes agent_processes(const struct agent *agent); /* not yet scanned */
void meter_start(struct agent *agent);
void meter_on_order(struct agent *agent, enum message_type order);
void meter_finish(struct agent *agent);

/* stacks.c: carries out a TAKE_STACKS. The second has them kept with the logs. */
void stacks_take(struct agent *agent);
void stacks_ask_for_last(const struct agent *agent);

/* tunnels.c: carries out a CONNECT. */
void tunnels_connect(struct agent *agent, const struct message *order);

/* upload.c: sends the next piece of the logs; false if none is left. */
bool upload_next(struct agent *agent);

#endif
