/* An environment as a list of NAME=VALUE, so that deciding on one changes no process. */
#ifndef UTIL_ENV_H
#define UTIL_ENV_H

#include "util/strv.h"

struct strv env_current(void);

/* NULL if it is not set. Valid until the variable changes. */
const char *env_get(const struct strv *env, const char *name);
void env_set(struct strv *env, const char *name, const char *value);
void env_setf(struct strv *env, const char *name, const char *pattern, ...) PRINTF_LIKE(3);
void env_unset(struct strv *env, const char *name);
void env_merge(struct strv *env, const struct strv *overrides);

/* The NAME of an entry, to be freed. */
char *env_name(const char *entry) NEVER_NULL;

/* Whether an entry's name matches any of the shell patterns, which end with NULL. */
bool env_matches(const char *entry, const char *const *patterns);
void env_unset_matching(struct strv *env, const char *const *patterns);

/* One of this process's variables; `fallback` if it is unset, empty or not a number. */
const char *getenv_or(const char *name, const char *fallback);
long long getenv_number(const char *name, long long fallback);

const char *user_name(void) NEVER_NULL;

#endif
