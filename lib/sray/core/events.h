/* All that goes into a core, and all that comes out. */
#ifndef SRAY_CORE_EVENTS_H
#define SRAY_CORE_EVENTS_H

#include "core/messages.h"

/* clang-format off */
#define EVENTS(X)                                                                                  \
    X(TICK)                                                                                        \
    /* `id` is a node's. */                                                                        \
    X(AGENT_CALLED)                                                                                \
    X(AGENT_SAID)      /* message */                                                               \
    X(AGENT_CUT_OFF)   /* text: why; it may come back, and then no message is lost */              \
    X(AGENT_BACK)                                                                                  \
    X(AGENT_GONE)      /* text: why, or NULL if it hung up */                                      \
    X(AGENT_MISSING)   /* text; the step that should run it has ended */                           \
    X(CLIENT_ARRIVED)  /* at the GCS proxy, from that node */                                      \
    X(LOG_STORED)      /* text: an error, or NULL */                                               \
    /* `id` is an allocation's. A joined job's own core hears of its supervisor with the last two. */ \
    X(JOIN_ASKED)      /* offer; the first is the cluster's own */                                 \
    X(PEER_SAID)       /* message */                                                               \
    X(PEER_GONE)                                                                                   \
    /* `id` is a request's. */                                                                     \
    X(REQUEST_MADE)    /* message */                                                               \
    X(REQUEST_GONE)                                                                                \
    /* The rest. */                                                                                \
    X(OUTSIDER_ARRIVED) /* at the GCS proxy, from a host that has no agent, or once it is closed */ \
    X(NETWORK_CHOSEN)  /* number: how many are left to try, with this one; text: it, or why none */ \
    X(CHECK_ENDED)     /* number: its status */                                                    \
    X(SLURM_ANSWERED)  /* number: the job; names: its nodes, or none if that is unknown */         \
    X(GRACE_KNOWN)     /* number: the ms until Slurm ends this job, if it is preempting it; or -1 */ \
    X(JOBS_LISTED)     /* jobs; number: how many, or SLURM_WAS_SILENT */                           \
    X(JOB_SUBMITTED)   /* number: its id, SLURM_REFUSED or SLURM_WAS_SILENT; text: the complaint */ \
    X(JOBS_CANCELLED)  /* number: a slurm_result */                                                \
    X(JOB_REQUEUED)    /* number: a slurm_result; text: the complaint */                           \
    X(POOL_WANTED)     /* message: a SCALE, for max-nodes */                                       \
    X(REPORT_WRITTEN)  /* text: an error, or NULL */                                               \
    X(COMMAND_ENDED)   /* number: its status */                                                    \
    X(ENDING_SIGNAL)   /* number: SIGTERM or the like */

#define ACTIONS(X)                                                                                 \
    X(SAY)             /* text */                                                                  \
    /* `id` is a node's. The server adds to a message what the core does not hold. */              \
    X(ADD_NODE)        /* number: its place in its allocation's offer */                           \
    X(ORDER)           /* message */                                                               \
    X(HANG_UP)                                                                                     \
    X(STORE_LOG)       /* its last LOG; then LOG_STORED */                                         \
    X(COMPARE_CLIENT)  /* its last CLIENT with Ray's environment; a difference is a WARNING */     \
    X(NOTE_DEPARTURE)  /* for the report; number: whether the node was lost */                     \
    /* `id` is an allocation's. */                                                                 \
    X(TELL)            /* message */                                                               \
    X(FORGET)          /* it and its nodes */                                                      \
    /* `id` is a request's. */                                                                     \
    X(ANSWER)          /* message */                                                               \
    /* The cluster's life. */                                                                      \
    X(ALL_CALLED)      /* no task of the step still looks for the leader */                        \
    X(CHOOSE_NETWORK)  /* the best, or the next; then NETWORK_CHOSEN */                            \
    X(PRINT_PLAN)      /* then COMMAND_ENDED */                                                    \
    X(RUN_CHECK)       /* then CHECK_ENDED */                                                      \
    X(END_CHECK)                                                                                   \
    X(OPEN_PROXY)                                                                                  \
    X(ADOPT_ENV)       /* number: an env_source; id: whose */                                      \
    X(ANNOUNCE)                                                                                    \
    X(ADMIT_DRIVERS)                                                                               \
    X(ADMIT_ALL)                                                                                   \
    X(CLOSE_PROXY)                                                                                 \
    X(ASK_SLURM)       /* number: a job; then SLURM_ANSWERED */                                    \
    X(START_AGENTS)    /* of a joined job */                                                       \
    X(SAVE_STACKS)     /* those that the nodes have just sent, with the logs */                    \
    X(SAY_USAGE)                                                                                   \
    X(WRITE_REPORT)    /* then REPORT_WRITTEN */                                                   \
    /* Slurm's commands. The server ends one that takes too long, so each gets its answer. */      \
    X(LIST_JOBS)       /* then JOBS_LISTED */                                                      \
    X(DEFINE_POOL)     /* id: a pool, which gets the flags of the last SCALE */                    \
    X(SUBMIT_JOB)      /* id: a pool; number: the ms that it may last, or 0; then JOB_SUBMITTED */ \
    X(CANCEL_JOBS)     /* text: their ids, or NULL for all the pools'; then JOBS_CANCELLED */      \
    X(REQUEUE)         /* then JOB_REQUEUED */                                                     \
    /* The user's command. */                                                                      \
    X(RUN_COMMAND)     /* then COMMAND_ENDED */                                                    \
    X(HOLD_COMMAND)    /* its script, but not the programs that it waits for */                    \
    X(RESUME_COMMAND)                                                                              \
    X(END_COMMAND)                                                                                 \
    X(KILL_COMMAND)                                                                                \
    X(ASK_GRACE)       /* then GRACE_KNOWN */                                                      \
    X(EXIT)            /* number: the status */

#define EVENT_ENUMERATOR(name) EVENT_##name,
#define ACTION_ENUMERATOR(name) ACTION_##name,
enum event_type { EVENTS(EVENT_ENUMERATOR) };
enum action_type { ACTIONS(ACTION_ENUMERATOR) };
/* clang-format on */

/* Whose environment Ray starts in. */
enum env_source {
    ENV_OF_NOBODY,
    ENV_OF_OPTIONS,    /* or the leader's own, if they give none */
    ENV_OF_CLIENT,     /* a node's last CLIENT */
    ENV_OF_REQUEST,    /* or the command's, if it has none */
    ENV_OF_ALLOCATION, /* from its JOIN */
    ENV_OF_COMMAND,    /* as far as its script has come */
};

/* A time that the user gave. */
struct limit {
    int64_t ms; /* 0 for none */
    const char *text;
};

struct host {
    uint32_t job; /* two components of one job can share a name */
    const char *name;
};

/* The nodes that a job or a step brings, and its options for them. */
struct offer {
    const struct host *hosts;
    size_t count;
    size_t minimum; /* 0 for all */
    struct limit start_timeout, idle_timeout;
    const char *logs;
    const char *pool; /* if one submitted the job */
    bool always_keeps_logs, starts_ray, has_command;
};

enum slurm_result {
    SLURM_WAS_SILENT = -1, /* so it may or may not have done it */
    SLURM_REFUSED,
    SLURM_DID_IT,
};

enum listed_state {
    LISTED_WAITING, /* for nodes, for them to boot, or to be resumed */
    LISTED_RUNNING,
    LISTED_ENDED,
    LISTED_TOO_LATE, /* it was dropped from the queue, as it could not end by its deadline */
};

/* One of the user's jobs. */
struct listed_job {
    uint32_t id;
    enum listed_state state;
    const char *reason; /* why it waits, or how it ended */
    int64_t left_ms;    /* until Slurm ends it, or -1 if that is not known */
    bool is_preempted;
    bool is_of_pool; /* it has the name that this cluster gives its jobs */
};

/* A status is what a process exits with, or minus the signal that kills it. */
struct event {
    enum event_type type;
    int64_t time; /* in milliseconds, from a clock that runs on while the job is suspended */
    size_t id;
    int64_t number;
    const char *text;
    const struct message *message;
    const struct offer *offer;
    const struct strv *names;
    const struct listed_job *jobs;
};

struct action {
    enum action_type type;
    size_t id;
    int64_t number;
    char *text; /* its own; the text of `message` too, if that has one */
    struct message message;
};

/* Steps add to the end, and the server takes from the front. */
struct actions {
    struct action *items;
    size_t count, capacity, taken;
};

/* The new action stays where it is until the next is added. */
struct action *actions_add(struct actions *actions, enum action_type type, size_t id) NEVER_NULL;
void actions_say(struct actions *actions, const char *pattern, ...) PRINTF_LIKE(2);

/* Adds an ORDER, TELL or ANSWER. `text`, which it copies, is for a WARNING, FAILED or RELEASE. */
struct message *actions_send(struct actions *actions, enum action_type type, size_t id,
                             enum message_type message, const char *text) NEVER_NULL;

/* False once there is none left. The caller frees the action's text. */
bool actions_take(struct actions *actions, struct action *action);

#endif
