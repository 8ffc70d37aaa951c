#include "util/env.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct strv env_current(void)
{
    struct strv env = {0};

    strv_add_all(&env, environ);
    return env;
}

static const char *value_if_named(const char *entry, const char *name)
{
    size_t length = strlen(name);

    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

const char *env_get(const struct strv *env, const char *name)
{
    const char *value = NULL;

    for (size_t i = 0; i < env->count && !value; i++)
        value = value_if_named(env->items[i], name);
    return value;
}

void env_set(struct strv *env, const char *name, const char *value)
{
    AUTO_FREE char *entry = format("%s=%s", name, value); /* `value` may be the old one's */

    env_unset(env, name);
    strv_add(env, entry);
}

void env_setf(struct strv *env, const char *name, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *value = vformat(pattern, arguments);
    va_end(arguments);
    env_set(env, name, value);
}

void env_unset(struct strv *env, const char *name)
{
    for (size_t i = env->count; i-- > 0;) {
        if (value_if_named(env->items[i], name))
            strv_remove(env, i);
    }
}

void env_merge(struct strv *env, const struct strv *overrides)
{
    for (size_t i = 0; i < overrides->count; i++) {
        AUTO_FREE char *name = env_name(overrides->items[i]);

        env_unset(env, name);
        strv_add(env, overrides->items[i]);
    }
}

char *env_name(const char *entry)
{
    return copy_part(entry, strcspn(entry, "="));
}

bool env_matches(const char *entry, const char *const *patterns)
{
    AUTO_FREE char *name = env_name(entry);

    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

void env_unset_matching(struct strv *env, const char *const *patterns)
{
    for (size_t i = env->count; i-- > 0;) {
        if (env_matches(env->items[i], patterns))
            strv_remove(env, i);
    }
}

const char *getenv_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value && *value ? value : fallback;
}

long long getenv_number(const char *name, long long fallback)
{
    const char *text = getenv_or(name, "");
    char *end;

    errno = 0;
    long long number = strtoll(text, &end, 10);
    return errno || end == text || *end ? fallback : number;
}

const char *user_name(void)
{
    const struct passwd *user = getpwuid(getuid());

    return user ? user->pw_name : getenv_or("USER", "user");
}
