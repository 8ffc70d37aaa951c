#include "added.h"

#include <stdlib.h>
#include <string.h>

#include "util/hash.h"

uint32_t added_digest(const char *value)
{
    return (uint32_t)hash_bytes(HASH_SEED, value, strlen(value));
}

void added_forget(const char *list_name, const struct environment_access *access, void *environment)
{
    const char *given = access->get(environment, list_name);
    char *list = given ? strdup(given) : NULL;

    for (char *rest = list, *digest; (digest = strsep(&rest, ","));) {
        const char *name = strsep(&digest, ":");
        const char *value = access->get(environment, name);

        if (digest && value && added_digest(value) == strtoul(digest, NULL, 16))
            access->unset(environment, name);
    }
    free(list);
    access->unset(environment, list_name);
}

static const char *get_own(void *unused, const char *name)
{
    (void)unused;
    return getenv(name);
}

static void unset_own(void *unused, const char *name)
{
    (void)unused;
    (void)unsetenv(name); /* fails only for a name that no variable has */
}

void added_forget_own(const char *list_name)
{
    added_forget(list_name, &(struct environment_access){get_own, unset_own}, NULL);
}
