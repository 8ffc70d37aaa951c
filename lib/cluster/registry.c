#include "cluster/registry.h"

#include "cluster/error.h"
#include "cluster/program.h"
#include "util/hash.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    pthread_mutex_t lock;
    struct function *functions; /* sorted, so the order of registration does not matter */
    size_t count;
    bool frozen;
    uint64_t fingerprint;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

void function_full_name(const struct function *function, char name[static 2 * NAME_SIZE])
{
    (void)snprintf(name, 2 * sizeof function->name, "%s%s%s", function->type,
                   *function->type ? "." : "", function->name);
}

/* Returns whether the function exists, and where it is or belongs. */
static bool locate(const char *type, const char *name, size_t *index)
{
    size_t low = 0, high = registry.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, registry.functions[middle].name);

        if (order == 0)
            order = strcmp(type, registry.functions[middle].type);
        if (order == 0) {
            *index = middle;
            return true;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    *index = low;
    return false;
}

static int insert(struct function *function)
{
    size_t index;

    if (registry.frozen)
        return fail(CLUSTER_ESTATE,
                    "workers would not know '%s'; register it before cluster_serve() and "
                    "cluster_init()",
                    function->name);
    if (function->role == ROLE_METHOD) {
        uint32_t constructor;
        int error = registry_find(ROLE_CONSTRUCTOR, "", function->type, &constructor);

        if (error)
            return error;
        function->user = registry.functions[constructor].user;
    }
    if (locate(function->type, function->name, &index))
        return fail(CLUSTER_EEXIST, "'%s' is registered already", function->name);
    if (registry.count == MAX_FUNCTIONS)
        return fail(CLUSTER_ETOOBIG, "more than %d functions", MAX_FUNCTIONS);

    struct function *grown = realloc(registry.functions, (registry.count + 1) * sizeof *grown);
    if (!grown)
        return fail_memory();
    memmove(&grown[index + 1], &grown[index], (registry.count++ - index) * sizeof *grown);
    grown[index] = *function;
    registry.functions = grown;
    return 0;
}

static int add(const char *type, const char *name, struct function function)
{
    int error = check_name(name, "function");

    if (error)
        return error;
    if (!function.run)
        return fail(CLUSTER_EINVAL, "the function for '%s' is NULL", name);
    memcpy(function.type, type, strlen(type) + 1);
    memcpy(function.name, name, strlen(name) + 1);

    pthread_mutex_lock(&registry.lock);
    error = insert(&function);
    pthread_mutex_unlock(&registry.lock);
    return error;
}

int cluster_register(const char *name, cluster_fn fn, void *user)
{
    return add("", name, (struct function){.role = ROLE_TASK, .run = fn, .user = user});
}

int cluster_register_actor(const char *type, cluster_fn construct, void (*destroy)(void *state),
                           void *user)
{
    struct function function = {
        .role = ROLE_CONSTRUCTOR, .run = construct, .destroy = destroy, .user = user};

    return add("", type, function);
}

int cluster_register_method(const char *type, const char *method, cluster_fn fn)
{
    int error = check_name(type, "actor type");

    return error ? error : add(type, method, (struct function){.role = ROLE_METHOD, .run = fn});
}

static uint64_t compute_fingerprint(void)
{
    uint64_t hash = program_hash_code(HASH_SEED, (uintptr_t)cluster_register);

    for (size_t i = 0; i < registry.count; i++) {
        const struct function *function = &registry.functions[i];

        hash = hash_bytes(hash, function->type, strlen(function->type) + 1);
        hash = hash_bytes(hash, function->name, strlen(function->name) + 1);
        hash = program_hash_code(hash, (uintptr_t)function->run);
    }
    return hash;
}

void registry_freeze(void)
{
    pthread_mutex_lock(&registry.lock);
    if (!registry.frozen)
        registry.fingerprint = compute_fingerprint();
    registry.frozen = true;
    pthread_mutex_unlock(&registry.lock);
}

int registry_find(enum role role, const char *type, const char *name, uint32_t *index)
{
    static const char *const nouns[] = {"function", "actor type", "method"};
    static const char *const calls[] = {"", "_actor", "_method"};
    int error = check_name(name, nouns[role]);
    size_t found;

    if (error)
        return error;
    if (!locate(type, name, &found) || registry.functions[found].role != role)
        return fail(CLUSTER_ENOENT, "there is no %s '%s%s%s'; add it with cluster_register%s()",
                    nouns[role], type, *type ? "." : "", name, calls[role]);
    *index = (uint32_t)found;
    return 0;
}

const struct function *registry_at(uint32_t index)
{
    static const struct function exec = {.name = "cluster_exec", .role = ROLE_TASK};

    if (index < registry.count)
        return &registry.functions[index];
    return index == registry_exec_index() ? &exec : NULL;
}

uint32_t registry_exec_index(void)
{
    return (uint32_t)registry.count;
}

uint64_t registry_fingerprint(void)
{
    return registry.fingerprint;
}
