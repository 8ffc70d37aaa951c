#include "cluster/ray/provider.h"

#include "cluster/program.h"
#include "cluster/ray/bridge.h"
#include "cluster/ray/listener.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TARGET_MESSAGE "{\"verb\": \"target\"}"

struct ray {
    struct worker_listener listener;
    struct bridge bridge;
    struct outlook outlook; /* these two are for the list of nodes that follows them */
    char home[NAME_SIZE];
};

static struct bridge *bridge_of(const struct driver *driver)
{
    return &((struct ray *)driver->provider_state)->bridge;
}

static void tell(struct driver *driver, const char *verb, uint64_t id, struct blob *payload)
{
    bridge_send(bridge_of(driver), payload, "{ss sI}", "verb", verb, "id", (json_int_t)id);
}

static void acquire(struct bridge *bridge, const struct order *order)
{
    bridge_send(bridge, NULL, "{ss sI si so ss ss sI}", "verb", "lease", "id",
                (json_int_t)order->id, "width", (int)order->width, "needs",
                needs_to_json(&order->shape->needs), "node", order->shape->node, "best",
                order->node ? order->node : "", "waiting", (json_int_t)order->lent_leases);
}

static void tell_holder(const struct order *order, uint32_t verb)
{
    if (order->connection)
        link_send(order->connection, FRAME_HOLDER, &verb, sizeof verb, NULL);
}

static void tell_of_segment(struct bridge *bridge, const char *verb, const struct order *order)
{
    const struct segment_file *segment = &order->place.segment;

    bridge_send(bridge, NULL, "{ss sI sI sI sb}", "verb", verb, "id", (json_int_t)order->id,
                "segment", (json_int_t)segment->id, "size", (json_int_t)segment->size, "on_disk",
                segment->on_disk);
}

static void tell_of_value(struct bridge *bridge, const char *verb, const struct order *order)
{
    bridge_send(bridge, order->blob, "{ss sI sI s[III]}", "verb", verb, "id", (json_int_t)order->id,
                "object", (json_int_t)order->object, "place", (json_int_t)order->place.segment.id,
                (json_int_t)order->place.offset, (json_int_t)order->place.size);
}

/* The target goes first, as a payload, since JSON could not carry one that is not UTF-8. */
static void call_python(struct bridge *bridge, const struct order *order)
{
    const struct call *call = order->call;

    link_send_view(&bridge->link, FRAME_BRIDGE, TARGET_MESSAGE, strlen(TARGET_MESSAGE),
                   order->target, strlen(order->target));
    bridge_send(bridge, order->blob, "{ss sI sb sb so ss sb sI sf}", "verb", "call", "id",
                (json_int_t)order->id, "as_json", call->kind == CALL_PYTHON_JSON, "stored_arg",
                call->flags & CALL_STORED_ARG, "needs", needs_to_json(&order->shape->needs), "node",
                order->shape->node, "spread", order->shape->spread != 0, "retries",
                (json_int_t)call->retries, "timeout",
                (double)timeout_ns(call->timeout) / (double)NS_PER_SECOND);
}

static void take_order(struct driver *driver, const struct order *order)
{
    struct bridge *bridge = bridge_of(driver);
    json_int_t id = (json_int_t)order->id;

    switch (order->kind) {
    case ORDER_ACQUIRE:
        acquire(bridge, order);
        break;
    case ORDER_ADD_WORKER:
        for (unsigned i = 0; i < order->width; i++)
            tell_holder(order, HOLDER_ADD_WORKER);
        break;
    case ORDER_LEND:
        tell_holder(order, order->on ? HOLDER_LEND : HOLDER_TAKE_BACK);
        break;
    case ORDER_RELEASE: /* a holder that has started a worker ends by itself */
        bridge_send(bridge, NULL, "{ss sI sb}", "verb", "release", "id", id, "started", order->on);
        break;
    case ORDER_START_STORE:
        bridge_send(bridge, NULL, "{ss sI ss}", "verb", "start_store", "id", id, "node",
                    order->node);
        break;
    case ORDER_STOP_STORE:
        tell(driver, "stop_store", order->id, NULL);
        break;
    case ORDER_ADD_SEGMENT:
    case ORDER_DROP_SEGMENT:
        tell_of_segment(bridge, order->kind == ORDER_ADD_SEGMENT ? "add_segment" : "drop_segment",
                        order);
        break;
    case ORDER_PYTHON_INPUT:
    case ORDER_PYTHON_STORE:
        tell_of_value(bridge, order->kind == ORDER_PYTHON_INPUT ? "input" : "store_result", order);
        break;
    case ORDER_PYTHON_CALL:
        call_python(bridge, order);
        break;
    case ORDER_PYTHON_CANCEL:
        tell(driver, "cancel", order->id, NULL);
        break;
    case ORDER_PYTHON_READ:
    case ORDER_PYTHON_FORGET:
        tell(driver, order->kind == ORDER_PYTHON_READ ? "read" : "forget", order->object, NULL);
        break;
    }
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

static int tell_text(struct driver *driver, const char *verb, const char *text)
{
    return tell_bytes(driver, verb, text, strlen(text));
}

static int name_library(struct dl_phdr_info *object, size_t size, void *driver)
{
    (void)size;
    if (!strchr(object->dlpi_name, '/'))
        return 0; /* the program itself, or the kernel's vDSO */
    return tell_text(driver, "library", object->dlpi_name);
}

static int tell_words(struct driver *driver, const char *verb, char *const *words)
{
    int error = 0;

    for (; !error && words && *words; words++)
        error = tell_text(driver, verb, *words);
    return error;
}

static int describe_entry(struct driver *driver)
{
    const struct launch *launch = &driver->launch;
    struct blob *path;
    int error = blob_from_user(launch->library, strlen(launch->library), &path);

    if (!error)
        tell(driver, "entry", launch->entry, path);
    blob_drop(path);
    return error ? error : tell_text(driver, "preload", launch->preload);
}

static int describe_program(struct driver *driver)
{
    const struct launch *launch = &driver->launch;
    char path[PATH_MAX];
    int error;

    program_path(path);
    if ((error = tell_text(driver, "program", path)) ||
        (error = tell_words(driver, "argument", launch->arguments)) ||
        (error = tell_words(driver, "wrapper", launch->wrapper.we_wordv)) ||
        (error = dl_iterate_phdr(name_library, driver)))
        return error;
    return *launch->library ? describe_entry(driver) : 0;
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
    const struct ray *ray = driver->provider_state;
    struct blob *nodes;
    int error = nodes_from_json(blob_bytes(json), blob_size(json), &nodes);

    if (error)
        return error;
    driver_set_nodes(driver, nodes, &ray->outlook, ray->home);
    blob_drop(nodes);
    return 0;
}

/* `more` is a second number, whose meaning depends on the verb. */
struct message {
    const char *verb;
    json_int_t id, more;
    int code;
    struct blob *payload;
};

/* Each of these may concern something that has been given up since, which is no failure. */
static void raise_event(struct driver *driver, const struct message *message, struct event event)
{
    event.id = (uint64_t)message->id;
    event.code = message->code;
    event.text = blob_bytes(message->payload);
    event.blob = message->payload;
    (void)driver_tell(driver, &event);
}

static void on_segment(struct driver *driver, const struct message *message)
{
    json_t *numbers =
        json_loadb(blob_bytes(message->payload), blob_size(message->payload), 0, NULL);
    struct segment_file file = {0};
    json_int_t offset = 0;
    bool has_come = !message->code && json_unpack(numbers, "[Iiii]", &offset, &file.pid, &file.fd,
                                                  &file.lifeline) == 0;

    file.offset = (uint64_t)offset;
    raise_event(driver, message, (struct event){EVENT_SEGMENT, .segment = has_come ? &file : NULL});
    json_decref(numbers);
}

/* It speaks for the store, into which it has written a Python call's result. */
static void on_copied(struct driver *driver, const struct message *message)
{
    struct outcome outcome = {.id = (uint64_t)message->more, .code = message->code};
    struct frame frame = {FRAME_COPIED, sizeof outcome, (const char *)&outcome, 0, NULL};

    raise_event(driver, message, (struct event){EVENT_STORE_SAID, .frame = &frame});
}

static int act(struct driver *driver, const struct message *message)
{
    struct ray *ray = driver->provider_state;
    const char *verb = message->verb, *text = blob_bytes(message->payload);

    if (strcmp(verb, "connected") == 0)
        return on_connected(driver, text);
    if (strcmp(verb, "outlook") == 0)
        return outlook_from_json(text, blob_size(message->payload), &ray->outlook);
    if (strcmp(verb, "nodes") == 0)
        return on_nodes(driver, message->payload);
    if (strcmp(verb, "home") == 0)
        (void)snprintf(ray->home, sizeof ray->home, "%s", text);
    else if (strcmp(verb, "spill") == 0)
        (void)snprintf(driver->spill_folder, sizeof driver->spill_folder, "%s", text);
    else if (strcmp(verb, "ended") == 0)
        raise_event(driver, message, (struct event){.kind = EVENT_LEASE_ENDED});
    else if (strcmp(verb, "store_ended") == 0)
        raise_event(driver, message, (struct event){.kind = EVENT_STORE_GONE});
    else if (strcmp(verb, "done") == 0)
        raise_event(driver, message,
                    (struct event){EVENT_PYTHON_DONE, .size = (uint64_t)message->more});
    else if (strcmp(verb, "read") == 0)
        raise_event(driver, message, (struct event){.kind = EVENT_PYTHON_READ});
    else if (strcmp(verb, "segment") == 0)
        on_segment(driver, message);
    else if (strcmp(verb, "copied") == 0)
        on_copied(driver, message);
    else
        return fail(CLUSTER_ECLUSTER, "%s", text); /* "fatal" */
    return 0;
}

static bool on_frame(void *driver, const struct frame *frame)
{
    json_t *body = json_loadb(frame->body, frame->body_size, 0, NULL);
    struct message message = {.payload = frame->payload};
    bool understood = frame->kind == FRAME_BRIDGE &&
                      json_unpack(body, "{ss sI si s?I}", "verb", &message.verb, "id", &message.id,
                                  "code", &message.code, "more", &message.more) == 0 &&
                      message.code <= 0;

    if (understood && act(driver, &message))
        driver_fail(driver, cluster_last_error());
    json_decref(body);
    return understood;
}

static void on_bridge_ready(void *driver)
{
    struct link *link = &bridge_of(driver)->link;

    if (link_serve(link, on_frame))
        return;
    error_set("the connection to Ray was lost: %s",
              link_reason(link, "its Python client ended; see stderr"));
    driver_fail(driver, cluster_last_error());
    link_close(link);
}

static void close_ray(struct driver *driver)
{
    struct ray *ray = driver->provider_state;

    secret_listener_close(&ray->listener.tcp);
    bridge_stop(&ray->bridge);
    outlook_free(&ray->outlook);
    free(ray);
}

static const struct provider provider = {take_order, close_ray};

int ray_open(struct driver *driver)
{
    struct ray *ray = calloc(1, sizeof *ray);

    if (!ray)
        return fail_memory();
    driver->provider = &provider;
    driver->provider_state = ray;
    return bridge_start(driver, &ray->bridge, on_bridge_ready);
}
