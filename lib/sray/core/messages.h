/* The messages of messages.def, as structs. */
#ifndef SRAY_CORE_MESSAGES_H
#define SRAY_CORE_MESSAGES_H

#include <stdbool.h>
#include <stdint.h>

#include "util/strv.h"

/* Agents and joined jobs must speak their supervisor's. Raise it when their messages change. */
enum {
    PROTOCOL = 3,
    MESSAGE_WORDS = 10,
    UNCHANGED = -1, /* in a SCALE */
};

#define OTHER_RELEASE                                                                              \
    "the cluster of job %u runs another release of sray, which this one cannot add nodes to; "     \
    "start that cluster again"
#define RELEASE_WITH_TOKENS "2.52" /* Ray's */
#define RELEASE_WITH_RECOVERY "2.57"

#define SLURMS_SIGTERM "Slurm ended Ray with SIGTERM"

#define DAEMON_GCS "gcs_server"
#define DAEMON_RAYLET "raylet"

#define CONNECTION_ENDS "%s %s" /* the client's and the GCS proxy's */

struct json_t;

#define FLAG_TYPE bool
#define NUMBER_TYPE int64_t
#define TEXT_TYPE const char *
#define MAYBE_TEXT_TYPE const char *
#define TEXTS_TYPE struct strv
#define DATA_TYPE struct json_t *

enum message_type {
    MESSAGE_UNKNOWN, /* a later release's */
#define MESSAGE(type, name) MESSAGE_##type,
#define BARE(type, name) MESSAGE_##type,
#define FIELD(member, kind, name)
#define END(member)
#include "core/messages.def"
#undef MESSAGE
#undef BARE
#undef FIELD
#undef END
    MESSAGE_TYPE_COUNT
};

/* One that is built to be sent only borrows its fields. */
struct message {
    enum message_type type;
    int64_t received;      /* how many the sender has had on this link */
    struct json_t *source; /* what a decoded one's fields point into */
    union {
        int64_t whole[MESSAGE_WORDS]; /* first, so that an initializer zeroes every message */
#define MESSAGE(type, name) struct {
#define BARE(type, name)
#define FIELD(member, kind, name) kind##_TYPE name;
#define END(member)                                                                                \
    }                                                                                              \
    member; /* NOLINT(bugprone-macro-parentheses): it is a name */
#include "core/messages.def"
#undef MESSAGE
#undef BARE
#undef FIELD
#undef END
    };
};

_Static_assert(sizeof(struct message) ==
                   offsetof(struct message, whole) + MESSAGE_WORDS * sizeof(int64_t),
               "a message has outgrown MESSAGE_WORDS");

const char *message_name(enum message_type type) NEVER_NULL;

#endif
