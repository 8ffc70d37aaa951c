/* The public calls that start work: tasks, objects, actors and Python. */
#include "cluster/api/client.h"
#include "cluster/registry.h"

#include "util/random.h"

#include <stdlib.h>
#include <string.h>

static int check_handles(const cluster_t *cluster, cluster_future_t **future)
{
    if (!future)
        return fail(CLUSTER_EINVAL, "the pointer for the future is NULL");
    *future = NULL;
    return cluster ? 0 : fail(CLUSTER_EINVAL, "the cluster is NULL");
}

static int submit_and_wait(cluster_t *cluster, struct request *request, const void *arg,
                           size_t size)
{
    cluster_future_t *future;
    int error = check_handles(cluster, &future);

    if (!error)
        error = request_submit(cluster, request, arg, size, &future);
    if (!error)
        error = cluster_get(future, NULL, NULL);
    cluster_release(future);
    return error;
}

int cluster_submit(cluster_t *cluster, const char *name, const void *arg, size_t size,
                   const cluster_opts_t *opts, cluster_future_t **future)
{
    struct request request = request_new(CALL_TASK, opts);
    int error = check_handles(cluster, future);

    if (!error)
        error = registry_find(ROLE_TASK, "", name, &request.call.function);
    return error ? error : request_submit(cluster, &request, arg, size, future);
}

int cluster_exec(cluster_t *cluster, const char *const argv[], const cluster_opts_t *opts,
                 cluster_future_t **future)
{
    struct request request = request_new(CALL_TASK, opts);
    int error = check_handles(cluster, future);
    size_t size = 0;

    if (error)
        return error;
    if (!argv || !argv[0] || !*argv[0])
        return fail(CLUSTER_EINVAL, "cluster_exec: argv names no program");
    for (size_t i = 0; argv[i]; i++)
        size += strlen(argv[i]) + 1;

    char *words = malloc(size), *end = words;
    if (!words)
        return fail_memory();
    for (size_t i = 0; argv[i]; i++)
        end = stpcpy(end, argv[i]) + 1;
    request.call.function = registry_exec_index();
    request.call.flags &= ~CALL_INLINE;
    request.call.outputs = 1;
    error = request_submit(cluster, &request, words, size, future);
    free(words);
    return error;
}

int cluster_put(cluster_t *cluster, const void *data, size_t size, cluster_future_t **object)
{
    struct request request = request_new(CALL_PUT, NULL);
    int error = check_handles(cluster, object);

    return error ? error : request_submit(cluster, &request, data, size, object);
}

int cluster_output(cluster_future_t *future, size_t index, cluster_future_t **output)
{
    struct request request = request_new(CALL_OUTPUT, NULL);

    if (output)
        *output = NULL;
    if (!future || !output)
        return fail_null("future or output");
    if (index >= future->outputs)
        return fail(CLUSTER_EINVAL,
                    "there is no output %zu; cluster_opts_outputs() gave the task %u", index,
                    future->outputs);
    request.call.output = index;
    request.inputs = &future;
    request.input_count = 1;
    return request_post(future->cluster, &request, output);
}

static int check_target(const char *target)
{
    if (!target)
        return fail(CLUSTER_EINVAL, "the Python target is NULL");
    if (strlen(target) >= TARGET_SIZE)
        return fail(CLUSTER_ETOOBIG, "the Python target is over %d bytes", TARGET_SIZE - 1);

    const char *colon = strchr(target, ':');
    if (!colon || colon == target || !colon[1] || strchr(colon + 1, ':'))
        return fail(CLUSTER_EINVAL, "'%s' is not a Python target; write module:function", target);
    return 0;
}

static int submit_python(cluster_t *cluster, struct request request, const char *target,
                         const void *arg, size_t size, cluster_future_t **future)
{
    int error = check_handles(cluster, future);

    if (!error)
        error = check_target(target);
    if (!error && request.call.kind == CALL_PYTHON_JSON && size == 0)
        error = fail(CLUSTER_EINVAL, "the JSON is NULL or empty; \"null\" stands for None");
    request.target = target;
    return error ? error : request_submit(cluster, &request, arg, size, future);
}

int cluster_python(cluster_t *cluster, const char *target, const void *arg, size_t size,
                   const cluster_opts_t *opts, cluster_future_t **future)
{
    return submit_python(cluster, request_new(CALL_PYTHON, opts), target, arg, size, future);
}

int cluster_python_json(cluster_t *cluster, const char *target, const char *json,
                        const cluster_opts_t *opts, cluster_future_t **future)
{
    return submit_python(cluster, request_new(CALL_PYTHON_JSON, opts), target, json,
                         json ? strlen(json) : 0, future);
}

/* An actor's id is random, so that any process can make one, and ends in its type's index. */
int cluster_actor_create(cluster_t *cluster, const char *type, const void *arg, size_t size,
                         const cluster_opts_t *opts, cluster_actor_t *actor)
{
    struct request request = request_new(CALL_CREATE, opts);
    uint64_t unique;

    if (actor)
        *actor = 0;
    if (!cluster || !actor)
        return fail_null("cluster or actor");

    int error = registry_find(ROLE_CONSTRUCTOR, "", type, &request.call.function);
    if (error)
        return error;
    if (random_bytes(&unique, sizeof unique) < 0)
        return fail_system("make an id");
    request.call.actor = (unique | 1) * MAX_FUNCTIONS + request.call.function;
    error = submit_and_wait(cluster, &request, arg, size);
    if (!error)
        *actor = request.call.actor;
    return error;
}

int cluster_actor_call(cluster_t *cluster, cluster_actor_t actor, const char *method,
                       const void *arg, size_t size, const cluster_opts_t *opts,
                       cluster_future_t **future)
{
    struct request request = request_new(CALL_METHOD, opts);
    int error = check_handles(cluster, future);

    if (error)
        return error;

    const struct function *type = registry_at(actor % MAX_FUNCTIONS);
    if (!actor || !type || type->role != ROLE_CONSTRUCTOR)
        return fail(CLUSTER_ENOENT, "this actor did not come from cluster_actor_create()");
    request.call.actor = actor;
    error = registry_find(ROLE_METHOD, type->name, method, &request.call.function);
    return error ? error : request_submit(cluster, &request, arg, size, future);
}

static int end_actor(cluster_t *cluster, cluster_actor_t actor, enum call_kind how)
{
    struct request request = request_new(how, NULL);

    request.call.actor = actor;
    request.call.function = actor % MAX_FUNCTIONS;
    request.call.retries = 0;
    return submit_and_wait(cluster, &request, NULL, 0);
}

int cluster_actor_destroy(cluster_t *cluster, cluster_actor_t actor)
{
    return end_actor(cluster, actor, CALL_DESTROY);
}

int cluster_actor_kill(cluster_t *cluster, cluster_actor_t actor)
{
    return end_actor(cluster, actor, CALL_KILL);
}
