/* The user's flags for `ray start`, from args= and head-args=. */
#ifndef SRAY_RAY_FLAGS_H
#define SRAY_RAY_FLAGS_H

#include "util/record.h"

/* The words of a value, which may be NULL. JSON in it needs no quotes around it, since an #SBATCH
 * line loses those. */
struct strv flags_split(const char *text);

/* Those for a node, in the order in which they apply. */
struct strv flags_for_node(const json_t *settings, bool is_head);

/* Removes each `name=VALUE` and `name VALUE`, and returns the values. */
struct strv flags_take(struct strv *flags, const char *name);

/* The number that the last such flag gives, or `fallback`. */
int64_t flags_number(const struct strv *flags, const char *name, int64_t fallback);

/* The object that a value of --resources means, even as {a: 2}; or NULL. */
json_t *flags_parse_resources(const char *text);

#endif
