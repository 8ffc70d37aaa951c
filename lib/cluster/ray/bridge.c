#include "cluster/ray/bridge.h"

#include "cluster/transport/spawn.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    EXIT_TIMEOUT_MS = 20000,
    MAX_NODES = 1 << 16
};

/* The Python files here, which build.mk turns into C strings. */
extern const char python_bootstrap[], python_libcluster_remote[], python_libcluster_launch[],
    python_libcluster_holder[], python_libcluster_store[], python_libcluster_nodes[],
    python_libcluster_values[], python_libcluster_bridge[];

/* In the order in which bootstrap.py names them. */
static const char *const modules[] = {python_libcluster_remote, python_libcluster_launch,
                                      python_libcluster_holder, python_libcluster_store,
                                      python_libcluster_nodes,  python_libcluster_values,
                                      python_libcluster_bridge};

/* These come on its socket, so that Python needs no file of ours. */
static int send_module(struct bridge *bridge, const char *source)
{
    struct blob *blob;
    int error = blob_from_user(source, strlen(source), &blob);

    if (!error)
        link_send(&bridge->link, FRAME_BRIDGE, NULL, 0, blob);
    blob_drop(blob);
    return error;
}

int bridge_start(struct driver *driver, struct bridge *bridge, loop_fn *ready)
{
    char *chosen = getenv("SRAY_PYTHON"), *python = chosen && *chosen ? chosen : "python3";
    char *arguments[] = {python, "-c", (char *)python_bootstrap, NULL}, *settings[] = {NULL};
    int socket,
        error = spawn(&(struct spawn){python, arguments, settings, NULL}, &bridge->pid, &socket);

    if (error)
        return fail(CLUSTER_ECLUSTER,
                    "%s: %s; activate the environment that has Ray, or set "
                    "SRAY_PYTHON to its interpreter",
                    python, cluster_last_error());
    error = link_open(&bridge->link, &driver->transport, socket, ready, driver);
    for (size_t i = 0; !error && i < sizeof modules / sizeof *modules; i++)
        error = send_module(bridge, modules[i]);
    driver_flush(driver);
    return error;
}

/* The bridge holds its socket open until it has ended. */
static bool wait_for_hangup(int fd)
{
    struct pollfd hangup = {fd, POLLRDHUP, 0};
    int ready;

    if (shutdown(fd, SHUT_WR) < 0)
        return false;
    do
        ready = poll(&hangup, 1, EXIT_TIMEOUT_MS);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

void bridge_stop(struct bridge *bridge)
{
    if (!bridge->pid)
        return;

    bool is_open = bridge->link.watch.fd >= 0;
    bool has_ended = is_open && !bridge->link.broken && wait_for_hangup(bridge->link.watch.fd);
    if (is_open)
        link_close(&bridge->link);
    if (!reap(bridge->pid, has_ended) && kill(bridge->pid, SIGKILL) == 0)
        reap(bridge->pid, true);
    bridge->pid = 0;
}

void bridge_send(struct bridge *bridge, struct blob *payload, const char *format, ...)
{
    char body[MAX_BODY];
    va_list arguments;

    va_start(arguments, format);
    json_t *message = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);

    size_t size = message ? json_dumpb(message, body, sizeof body, JSON_COMPACT) : 0;
    if (size == 0 || size > sizeof body)
        link_break(&bridge->link, "the driver ran out of memory");
    else
        link_send(&bridge->link, FRAME_BRIDGE, body, size, payload);
    json_decref(message);
}

json_t *needs_to_json(const struct resources *needs)
{
    json_t *object = json_object();

    for (size_t i = 0; object && i < needs->count; i++) {
        json_t *amount = json_real((double)needs->items[i].units / UNITS);

        if (json_object_set_new(object, needs->items[i].name, amount) < 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

/* What a task could not ask for, such as a name that is too long, is left out. */
static void node_from_json(struct node *node, const char *name, json_t *resources)
{
    const char *resource;
    json_t *amount;

    memset(node, 0, sizeof *node);
    memcpy(node->name, name, strnlen(name, CLUSTER_MAX_NAME));
    json_object_foreach (resources, resource, amount)
        (void)resources_set(&node->resources, resource, json_number_value(amount));
}

static int read_nodes(json_t *all, struct blob **nodes)
{
    json_t *resources;
    const char *name;

    if (!json_is_object(all) || json_object_size(all) > MAX_NODES)
        return fail(CLUSTER_ECLUSTER, "the list of Ray's nodes cannot be read");
    if (!(*nodes = blob_new(json_object_size(all) * sizeof(struct node))))
        return fail_memory();

    struct node *node = (void *)(*nodes)->bytes;
    json_object_foreach (all, name, resources)
        node_from_json(node++, name, resources);
    return 0;
}

int nodes_from_json(const char *text, size_t size, struct blob **nodes)
{
    json_t *all = json_loadb(text, size, 0, NULL);
    int error = read_nodes(all, nodes);

    json_decref(all);
    return error;
}

/* Ray writes -1 for no limit. */
static size_t node_count(const json_t *number)
{
    json_int_t count = json_integer_value(number);

    return count < 0 || count > MAX_NODES ? MAX_NODES : (size_t)count;
}

static int read_sizes(const json_t *pairs, size_t count, struct blob **sizes)
{
    if (!(*sizes = blob_new(count * sizeof(struct group_size))))
        return fail_memory();

    struct group_size *size = (void *)(*sizes)->bytes;
    for (size_t i = 0; i < count; i++) {
        const json_t *pair = json_array_get(pairs, i);

        size[i].least = node_count(json_array_get(pair, 0));
        size[i].most = node_count(json_array_get(pair, 1));
    }
    return 0;
}

int outlook_from_json(const char *text, size_t size, struct outlook *outlook)
{
    json_t *all = json_loadb(text, size, 0, NULL), *groups = json_object_get(all, "groups");
    struct outlook read = {.ending = json_is_true(json_object_get(all, "ending")),
                           .alone = json_is_true(json_object_get(all, "alone"))};
    int error;

    if ((error = read_nodes(groups, &read.groups)) ||
        (error =
             read_sizes(json_object_get(all, "sizes"), json_object_size(groups), &read.sizes)) ||
        (error = read_nodes(json_object_get(all, "draining"), &read.draining))) {
        outlook_free(&read);
    } else {
        outlook_free(outlook);
        *outlook = read;
    }
    json_decref(all);
    return error;
}
