/* The one definition of each option: --ray-NAME for Slurm's commands, --NAME for `sray run`, and
 * NAME= in plugstack.conf. The plugin links this, so it uses libc alone. */
#ifndef SPANK_OPTIONS_H
#define SPANK_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum option_id {
    OPTION_CLUSTER,
    OPTION_WORKERS,
    OPTION_JOIN,
    OPTION_PYTHON,
    OPTION_SETUP,
    OPTION_LAUNCHER,
    OPTION_ATTACH,
    OPTION_FAST_START,
    OPTION_HEAD_CPUS,
    OPTION_IFACE,
    OPTION_DASHBOARD,
    OPTION_OBJECT_STORE,
    OPTION_SPILL,
    OPTION_LOGS,
    OPTION_MIN_NODES,
    OPTION_MAX_NODES,
    OPTION_SHRINK_AFTER,
    OPTION_REQUEUE,
    OPTION_MAX_REQUEUES,
    OPTION_RECOVER,
    OPTION_USAGE,
    OPTION_REPORT,
    OPTION_START_TIMEOUT,
    OPTION_IDLE_TIMEOUT,
    OPTION_CHECK,
    OPTION_ARGS,
    OPTION_HEAD_ARGS,
    OPTION_PORTS,
    OPTION_TMPDIR,
    OPTION_AUTH,
    OPTION_PARTITIONS,
    OPTION_SCALE_LIMIT,
    OPTION_COUNT
};

enum option_scope {
    SCOPE_WAY_IN, /* asks for a cluster */
    SCOPE_USER,   /* the site may set a default */
    SCOPE_SITE,   /* plugstack.conf alone */
};

enum value_form {
    FORM_PLAIN,   /* spaces around it do not count */
    FORM_KEYWORD, /* nor does its case */
    FORM_PATH,
    FORM_COMMAND,
    FORM_FLAGS,
};

struct option_type {
    const char *placeholder;
    enum value_form form;
    bool (*accepts)(const char *value);
    const char *(*explain)(const char *refused); /* NULL, or returns NULL, if the advice will do */
    const char *advice;                          /* completes "give ..." */
};

struct option_spec {
    const char *name;
    enum option_scope scope;
    const struct option_type *type; /* NULL if it takes no value */
    const char *fallback;           /* the value when nobody gives one, or NULL */
    const char *help;
};

extern const struct option_spec option_specs[OPTION_COUNT];

/* Whether it takes a value, as getopt's has_arg says it. fast-start alone means on. */
int option_has_arg(enum option_id id);

enum {
    OPTION_VALUE_MAX = 16384,
    PORT_BLOCK_SIZE = 32,
    /* Ray's sockets go below it, and a socket's path holds 107 bytes. */
    TMPDIR_MAX = 19,
    OBJECT_STORE_MIN = 80 << 20,
};

/* What was given, each value allocated or NULL. `error` says why the last call failed. */
struct options {
    char *values[OPTION_COUNT];
    char error[768];
};

/* Checks a value and keeps a tidy copy. `prefix` is what the user typed before the name. */
bool options_set(struct options *options, enum option_id id, const char *value, const char *prefix);

/* Takes a word of plugstack.conf. Since words cannot hold spaces, a repeated launcher=, args= or
 * head-args= adds to the earlier one. */
bool options_set_site_key(struct options *options, const char *word);

void options_clear(struct options *options);

/* Writes the name of an option's variable, in which dashes are underscores, and returns it. */
enum {
    OPTION_VARIABLE_MAX = 128
};
const char *option_variable(char name[OPTION_VARIABLE_MAX], const char *prefix, enum option_id id);

#endif
