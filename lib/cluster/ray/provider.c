#include "cluster/ray/provider.h"

#include "cluster/program.h"
#include "cluster/ray/bridge.h"
#include "cluster/ray/listener.h"
#include "cluster/sched/pool.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

struct ray {
    struct worker_listener listener;
    struct bridge bridge;
};

static struct bridge *bridge_of(const struct driver *driver)
{
    return &((struct ray *)driver->provider_state)->bridge;
}

static void tell(struct driver *driver, const char *verb, uint64_t id, struct blob *payload)
{
    bridge_send(bridge_of(driver), payload, "{ss sI}", "verb", verb, "id", (json_int_t)id);
}

static void acquire(struct driver *driver, struct lease *lease)
{
    const struct shape *shape = &lease->pool->shape;

    bridge_send(bridge_of(driver), NULL, "{ss sI si so ss sI}", "verb", "lease", "id",
                (json_int_t)lease->id.key, "width", (int)lease->width, "needs",
                needs_to_json(&shape->needs), "node", shape->node, "waiting",
                (json_int_t)driver->waiting_peers);
}

static void release(struct driver *driver, struct lease *lease)
{
    /* A holder that has started a worker ends by itself. */
    bridge_send(bridge_of(driver), NULL, "{ss sI sb}", "verb", "release", "id",
                (json_int_t)lease->id.key, "started", lease->has_started);
}

static void store(struct driver *driver, struct task *object)
{
    task_await_provider(object);
    tell(driver, "put", object->id.key, object->arg);
}

static void fetch(struct driver *driver, struct task *object)
{
    task_await_provider(object);
    tell(driver, "fetch", object->id.key, NULL);
}

static void forget(struct driver *driver, struct task *task)
{
    if (driver->provider_state) /* an object may be released after cluster_finalize() */
        tell(driver, task->python ? "cancel" : "forget", task->id.key, NULL);
}

static void call_python(struct driver *driver, struct task *task)
{
    const struct python_call *call = task->python;
    json_t *target = json_string(call->target);

    if (!target) {
        task_fail(task, CLUSTER_EINVAL, "has a name that is not UTF-8");
        return;
    }
    task_await_provider(task);
    driver_rebalance_by(driver, 0); /* idle workers may be in its way */
    for (size_t i = 0; i < task->input_count; i++) {
        const struct task *input = task->inputs[i].input;

        if (input->stored_size)
            tell(driver, "input", input->id.key, NULL);
        else
            tell(driver, "input", 0, input->future.value);
    }
    bridge_send(bridge_of(driver), task->arg, "{ss sI so sb so ss sb sI}", "verb", "call", "id",
                (json_int_t)task->id.key, "target", target, "as_json",
                task->call.kind == CALL_PYTHON_JSON, "needs", needs_to_json(&call->shape.needs),
                "node", call->shape.node, "spread", call->shape.spread != 0, "retries",
                (json_int_t)task->call.retries);
}

static int tell_bytes(struct driver *driver, const char *verb, const char *bytes, size_t size)
{
    struct blob *blob;
    int error = blob_from_user(bytes, size, &blob);

    if (!error)
        tell(driver, verb, 0, blob);
    blob_drop(blob);
    return error;
}

static int name_library(struct dl_phdr_info *object, size_t size, void *driver)
{
    (void)size;
    if (!strchr(object->dlpi_name, '/'))
        return 0; /* the program itself, or the kernel's vDSO */
    return tell_bytes(driver, "library", object->dlpi_name, strlen(object->dlpi_name));
}

static int describe_program(struct driver *driver)
{
    size_t size;
    const char *line = program_command_line(&size);
    int error = line ? tell_bytes(driver, "arguments", line, size)
                     : fail_system("read the program's arguments");

    return error ? error : dl_iterate_phdr(name_library, driver);
}

/* Ray is up, and has told the bridge by which address the other nodes reach this one. */
static int on_connected(struct driver *driver, const char *address)
{
    struct ray *ray = driver->provider_state;

    if (ray->listener.driver)
        return fail(CLUSTER_ECLUSTER, "the bridge connected twice");

    int error = worker_listener_open(driver, &ray->listener, address);
    if (!error)
        error = describe_program(driver);
    if (!error)
        bridge_send(&ray->bridge, NULL, "{ss si ss ss sb}", "verb", "listening", "port",
                    ray->listener.tcp.port, "worker_secret", ray->listener.tcp.secret,
                    "driver_secret", ray->listener.driver_secret, "bind", driver->bind);
    return error;
}

static int on_nodes(struct driver *driver, const struct blob *json)
{
    struct blob *nodes;
    int error = nodes_from_json(blob_bytes(json), blob_size(json), &nodes);

    if (!error)
        driver_set_nodes(driver, nodes);
    return error;
}

static void on_done(struct driver *driver, uint64_t id, int code, struct blob *value)
{
    struct entry *entry = table_find(&driver->awaited, id);

    if (!entry)
        return; /* it was cancelled */

    struct task *task = container_of(entry, struct task, id);
    task->future.task_code = code == CLUSTER_ETASK;
    if (code)
        task_fail(task, code, blob_bytes(value));
    else if (task->call.kind == CALL_PUT && !task->stored_size)
        task_stored(task);
    else
        task_finish(task, 0, blob_hold(value));
}

static int act(struct driver *driver, const char *verb, uint64_t id, int code, struct blob *payload)
{
    if (strcmp(verb, "connected") == 0)
        return on_connected(driver, blob_bytes(payload));
    if (strcmp(verb, "outlook") == 0) /* "nodes" follows, and has the pools act on both */
        return outlook_from_json(blob_bytes(payload), blob_size(payload), &driver->outlook);
    if (strcmp(verb, "nodes") == 0)
        return on_nodes(driver, payload);
    if (strcmp(verb, "done") == 0) {
        on_done(driver, id, code, payload);
        return 0;
    }
    if (strcmp(verb, "ended") == 0) {
        struct lease *lease = lease_find(driver, id);

        if (lease)
            lease_fail(lease, blob_bytes(payload));
        return 0;
    }
    return fail(CLUSTER_ECLUSTER, "%s", blob_bytes(payload)); /* "fatal" */
}

static bool on_frame(void *driver, const struct frame *frame)
{
    json_t *message = json_loadb(frame->body, frame->body_size, 0, NULL);
    const char *verb;
    json_int_t id;
    int code;
    bool understood =
        frame->kind == FRAME_BRIDGE &&
        json_unpack(message, "{ss sI si}", "verb", &verb, "id", &id, "code", &code) == 0 &&
        code <= 0;

    if (understood && act(driver, verb, (uint64_t)id, code, frame->payload))
        driver_fail(driver, blob_printf("%s", cluster_last_error()));
    json_decref(message);
    return understood;
}

static void on_bridge_ready(void *driver)
{
    struct link *link = &bridge_of(driver)->link;

    if (link_serve(link, on_frame))
        return;
    driver_fail(driver, blob_printf("the connection to Ray was lost: %s",
                                    link->reason ? link->reason->bytes
                                                 : "its Python client ended; see stderr"));
    link_close(link);
}

static void close_ray(struct driver *driver)
{
    struct ray *ray = driver->provider_state;

    secret_listener_close(&ray->listener.tcp);
    bridge_stop(&ray->bridge);
    free(ray);
    driver->provider_state = NULL;
}

static const struct provider provider = {
    .shared = true,
    .acquire = acquire,
    .release = release,
    .store = store,
    .fetch = fetch,
    .call_python = call_python,
    .forget = forget,
    .close = close_ray,
};

int ray_open(struct driver *driver)
{
    struct ray *ray = calloc(1, sizeof *ray);

    if (!ray)
        return fail_memory();
    driver->provider = &provider;
    driver->provider_state = ray;
    return bridge_start(driver, &ray->bridge, on_bridge_ready);
}
