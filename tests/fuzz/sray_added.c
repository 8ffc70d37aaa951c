/* Whatever a user puts in the list of added variables, the plugin forgets the list itself. */
#include "sray_fuzz.h"

#include "added.h"
#include "util/env.h"

static const char *get(void *env, const char *name)
{
    return env_get(env, name);
}

static void unset(void *env, const char *name)
{
    env_unset(env, name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_STRV struct strv env = strv_unpack((const char *)data, size);

    if (env.count > 0)
        env_set(&env, ADDED_FOR_CLUSTER, env.items[0]);
    added_forget(ADDED_FOR_CLUSTER, &(struct environment_access){get, unset}, &env);
    assert(!env_get(&env, ADDED_FOR_CLUSTER));
    return 0;
}
