/* What a later client has that Ray's workers, which started with the first, do not. */
#ifndef SRAY_RAY_MISMATCH_H
#define SRAY_RAY_MISMATCH_H

#include "util/record.h"

/* A warning, to be freed; or NULL. `python` and `workers` are the workers' interpreter and
 * variables, and `is_fixed` says that an option chose them. */
char *mismatch_describe(const json_t *client_env, const char *python, const struct strv *workers,
                        bool is_fixed);

#endif
