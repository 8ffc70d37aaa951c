/* Every message between sray's processes: a record with a "type", and the fields named here. */
#ifndef SRAY_PROTO_PROTOCOL_H
#define SRAY_PROTO_PROTOCOL_H

#include "util/record.h"

/* clang-format off */
#define MESSAGES(X)                                                                                \
    /* To every caller, first. A guest's has "forward": the job and address of its host. */        \
    X(GREETING, "greeting")   /* job, step, forward */                                             \
                                                                                                   \
    /* The supervisor's orders to an agent, each with its answer. */                               \
    X(HELLO, "hello")         /* from the agent, first: node, job */                               \
    X(SURVEY, "survey")       /* share, folder, token, object_store, spill, logs */                \
    X(SURVEYED, "surveyed")   /* hardware, memory, object_store, spill */                          \
    X(PROVE, "prove")         /* interface, address, head */                                       \
    X(PROVED, "proved")       /* error, or the node's variables */                                 \
    X(PREPARE, "prepare")     /* client env, variables, defaults, command_defaults */                  \
    X(PREPARED, "prepared")   /* ray, python, executable, dashboard, postpones, env, load_ms */    \
    X(START, "start")         /* arguments, gcs_port, session, slow */                             \
    X(GCS_UP, "gcs-up")       /* from the head, before STARTED: session */                         \
    X(STARTED, "started")                                                                          \
    X(SETTLE, "settle")       /* to the head, to start its other daemons: ports, at_once, slow */  \
    X(SETTLED, "settled")     /* dashboard */                                                      \
    X(HALT, "halt")           /* end Ray but stay */                                               \
    X(HALTED, "halted")                                                                            \
    X(IDENTIFY, "identify")   /* connections: from CONNECTION_ENDS to an id */                     \
    X(CLIENT, "client")       /* id, foreign, driver; if it is news pid, and error or client env */   \
    X(IDENTIFIED, "identified") /* after a CLIENT for each that is still open */                   \
    X(DISMISS, "dismiss")     /* end the client with this pid, and let the others be news */       \
    X(ASK, "ask")             /* to launch.py: dashboard, final */                                 \
    X(ACTIVITY, "activity")   /* final; busy and submitted, or error */                            \
    X(DRIVER, "driver")       /* from launch.py to its agent: id, report, same_python */           \
    X(DRIVER_SETTINGS, "driver-settings") /* id, set, unset, drivers_own, directory, node */       \
    X(MEASURE, "measure")                                                                          \
    X(MEASURED, "measured")   /* spilled */                                                        \
    X(STOP, "stop")           /* logs, graceful; answered with LOGs, then by closing */            \
    X(LOG, "log")             /* file, first, data */                                              \
    X(MORE_LOG, "more-log")                                                                        \
                                                                                                   \
    /* At any time, from an agent or a supervisor. */                                              \
    X(WARNING, "warning")     /* text */                                                           \
    X(FAILED, "failed")       /* text, leaving, by_slurm, slow, exposed */                         \
                                                                                                   \
    /* A guest, which is a job or step that adds its nodes, and the supervisor. */                 \
    X(JOIN, "join")           /* nodes, settings, client env, logs, start */                          \
    X(ADMITTED, "admitted")   /* the nodes that are new */                                         \
    X(JOINED, "joined")       /* a status, with token and here */                                  \
    X(LEAVE, "leave")         /* logs; answered with ENDED */                                      \
    X(ENDED, "ended")                                                                              \
                                                                                                   \
    /* A command's requests. Each is answered with STATUS or FAILED, and SHUT_DOWN with ENDED. */  \
    X(GET_STATUS, "get-status") /* outside, at_once, measure, client_follows */                    \
    X(BRING_UP, "bring-up")     /* client env, or none for the command's; outside, for_exec */                \
    X(SHUT_DOWN, "shut-down")   /* spare_command; or to a guest, text */                           \
    X(STATUS, "status")         /* status, token */
/* clang-format on */

#define CONNECTION_ENDS "%s %s" /* the client's and the GCS proxy's */

#define MESSAGE_ENUMERATOR(name, text) MESSAGE_##name,
enum message_type {
    MESSAGE_UNKNOWN,
    MESSAGES(MESSAGE_ENUMERATOR)
};

json_t *message_new(enum message_type type) NEVER_NULL;
json_t *message_with_text(enum message_type type, const char *pattern, ...) PRINTF_LIKE(2)
    NEVER_NULL;
enum message_type message_type(const json_t *message);

#endif
