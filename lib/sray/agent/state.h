/* What the agent's files share. */
#ifndef SRAY_AGENT_STATE_H
#define SRAY_AGENT_STATE_H

#include "agent/cleanup.h"
#include "proto/channel.h"
#include "util/lines.h"

struct daemons {
    struct child
        launcher; /* launch.py, behind the setup script and the launcher if there are any */
    struct lines output;
    int orders, log;
    int gcs_port;      /* 0 except on the head */
    json_t *order;     /* their PREPARE */
    json_t *node_env;  /* what they started in: node_env.h */
    struct strv env;   /* as launch.py found it */
    json_t *failure;   /* launch.py's own account */
    int64_t oom_kills; /* before they started */
    bool is_wanted;    /* so their end is a failure */
    struct timer reaping;
    int64_t launched_at, kill_at;
    loop_fn *on_halted;
};

struct log_upload {
    struct strv names;
    size_t next;
    int fd;
};

struct agent {
    uint32_t job;
    struct strv env; /* as Slurm set it */
    struct channel *channel;
    struct hardware *hardware;
    char *folder, *job_folder, *spill, *logs;
    char *packages; /* or NULL, if the folder is on a disk */
    int folder_lock;
    struct cleanup cleanup;
    char *interface, *address;
    struct watch proof;
    struct timer proof_limit;
    struct daemons daemons;
    struct timer disk_watch;
    json_t *known_clients; /* from a pid to whether it is a driver */
    json_t *ended_clients; /* their pids; they may call again before they are gone */
    struct log_upload upload;
    bool is_leaving, sends_logs, is_done;
};

/* Sends a FAILED or a WARNING. */
void agent_report(struct agent *agent, enum message_type type, const char *pattern, ...)
    PRINTF_LIKE(3);

/* survey.c: the node's share, folders and network. */
void survey_node(struct agent *agent, const json_t *order);
void survey_prove_network(struct agent *agent, const json_t *order);
struct strv survey_node_variables(const struct agent *agent, const struct strv *users_env);

/* daemons.c: Ray's processes. */
void daemons_prepare(struct agent *agent, json_t *order);
void daemons_order(struct agent *agent, const json_t *order);
void daemons_halt(struct agent *agent, int64_t grace_ms, loop_fn *on_halted);

/* drivers.c: the DRIVER_SETTINGS that answer a DRIVER. */
json_t *driver_settings(struct agent *agent, const json_t *question) NEVER_NULL;

/* packages.c: the first before Ray starts, and the second after. */
void packages_make_folder(struct agent *agent);
void packages_move_to_disk(struct agent *agent);

/* clients.c: who is at the GCS proxy. */
void clients_identify(struct agent *agent, const json_t *order);
void client_end(struct agent *agent, pid_t pid);

/* upload.c: the next piece of the logs, or NULL after the last. */
void upload_start(struct agent *agent);
json_t *upload_next(struct agent *agent);

#endif
