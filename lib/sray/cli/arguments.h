/* The flags of the subcommands that act on a cluster. */
#ifndef SRAY_CLI_ARGUMENTS_H
#define SRAY_CLI_ARGUMENTS_H

#include <getopt.h>
#include <stdbool.h>

struct flag {
    const char *name; /* with =PLACEHOLDER if it takes a value; NULL ends a list */
    char letter;      /* or 0 */
    bool *is_given;
    const char *help;
    const char **value; /* in place of is_given */
};

struct usage {
    const char *purpose;
    const char *operands; /* NULL if it takes none */
    const struct flag *flags;
    bool has_flags_anywhere; /* also after its operands */
    bool passes_flags_on;    /* its operands start at the first flag that is not its own */
    bool lacks_job;
};

struct arguments {
    const char *job; /* of --job, or NULL */
    char **operands; /* NULL if there are none */
};

/* Exits after --help, or with a message on a mistake. */
struct arguments arguments_parse(int argc, char **argv, const struct usage *usage);

/* getopt_long, which exits with a message on a mistake. `letters` starts with "+:". */
int arguments_next(int argc, char **argv, const char *letters, const struct option *options);

#endif
