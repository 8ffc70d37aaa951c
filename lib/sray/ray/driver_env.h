/* How the variables of one driver's tasks differ from those that Ray started with.
 *
 * The client hook describes its process in a report: a record of "env" (as it is now, which /proc
 * does not show), "changed" (the names that the program itself set or removed), "before" (its
 * search paths as they were at first), "directory", "python" and "prefix" (Python's). */
#ifndef SRAY_RAY_DRIVER_ENV_H
#define SRAY_RAY_DRIVER_ENV_H

#include "util/env.h"
#include "util/record.h"

enum handover {
    HAND_OVER_ALL,
    HAND_OVER_SETTINGS, /* all but what would give another interpreter's packages to Ray's */
    HAND_OVER_CHANGES,  /* only what the program itself changed */
};

/* `is_fixed` says that an option chose Ray's environment, which is `rays`. */
enum handover driver_env_choose(const json_t *report, const struct strv *rays, bool is_fixed,
                                bool is_same_python);

/* The portable variables that the driver's tasks should have. */
struct strv driver_env_for_tasks(const json_t *report, const struct strv *rays,
                                 enum handover handover);

/* The TMPDIR that the driver has chosen, to be freed; or NULL. */
char *driver_env_tmpdir(const json_t *report);

/* Adds the entries to `set`, and the names to `unset`, that turn `had` into `wanted`. */
void driver_env_difference(const struct strv *had, const struct strv *wanted, struct strv *set,
                           struct strv *unset);

/* The entries that sray gave the driver for its own node. Libraries copy them to other nodes. */
struct strv driver_env_of_its_node(const json_t *report);

#endif
