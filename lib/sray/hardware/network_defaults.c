#include "hardware/network_defaults.h"

#include <string.h>

#include "hardware/fabric.h"
#include "util/env.h"
#include "util/io.h"
#include "util/record.h"

enum {
    MAX_CONF_SIZE = 1 << 20
};

static void add_conf(struct strv *settings, const char *path)
{
    AUTO_FREE char *text = read_file(path, MAX_CONF_SIZE, NULL);
    AUTO_STRV struct strv lines = strv_split(text ? text : "", "\n");

    for (size_t i = 0; i < lines.count; i++) {
        if (lines.items[i][0] != '#' && strchr(lines.items[i], '='))
            strv_add(settings, lines.items[i]);
    }
}

struct strv network_settings(const struct strv *env, const char *etc)
{
    static const char *const names[] = {"nccl.conf", "rccl.conf"};
    const char *named = env_get(env, "NCCL_CONF_FILE"), *home = env_get(env, "HOME");
    struct strv settings = {0};

    strv_add_all(&settings, env->items);
    if (named && *named)
        add_conf(&settings, named);
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_FREE char *users = format("%s/.%s", home ? home : "", names[i]);
        AUTO_FREE char *sites = format("%s/%s", etc, names[i]);

        if (home && !(named && *named))
            add_conf(&settings, users);
        add_conf(&settings, sites);
    }
    return settings;
}

/* NCCL takes a name as a prefix unless it follows "=". Scripts pass this variable on as a plain
 * name, so it has the sign only where another interface would match. */
static void set_socket_interface(struct strv *defaults, const json_t *report, const char *name)
{
    const json_t *other;
    bool ambiguous = false;
    size_t i;

    json_array_foreach (json_object_get(report, "interfaces"), i, other)
        ambiguous |= starts_with(get_text(other, "name"), name) && !text_is(other, "name", name);
    env_setf(defaults, "NCCL_SOCKET_IFNAME", "%s%s", ambiguous ? "=" : "", name);
}

static void set_adapters(struct strv *defaults, const json_t *ports)
{
    AUTO_FREE char *list = NULL;
    const json_t *port;
    size_t i;

    json_array_foreach (ports, i, port)
        append(&list, "%s%s:%d", list ? "," : "=", get_text(port, "device"),
               (int)get_number(port, "port"));
    env_set(defaults, "NCCL_IB_HCA", list);
}

static bool all_have_gid(const json_t *ports, int64_t index)
{
    const json_t *port, *gid;
    size_t i, j, found = 0;

    json_array_foreach (ports, i, port) {
        json_array_foreach (json_object_get(port, "gids"), j, gid)
            found += get_number(gid, "index") == index && text_is(gid, "type", "roce-v2");
    }
    return found == json_array_size(ports);
}

/* Since 2.21 NCCL finds each port's first RoCE v2 GID for IPv4, and its manual asks that the index
 * be left unset. That is wrong only where the chosen network is a later one, such as a VLAN. */
static void set_gid_index(struct strv *defaults, const json_t *ports, const char *address)
{
    const json_t *port;
    size_t i;

    json_array_foreach (ports, i, port) {
        const json_t *gid = fabric_gid(port, address);

        if (gid && gid != fabric_gid(port, NULL) && all_have_gid(ports, get_number(gid, "index")))
            env_setf(defaults, "NCCL_IB_GID_INDEX", "%d", (int)get_number(gid, "index"));
    }
}

static const char *address_of(const json_t *report, const char *name)
{
    const json_t *interface;
    size_t i;

    json_array_foreach (json_object_get(report, "interfaces"), i, interface) {
        if (text_is(interface, "name", name))
            return get_text(interface, "address");
    }
    return "";
}

/* Gloo and NCCL take an interface's first address, so they would miss a real one that is on lo. */
static bool name_is_enough(const json_t *report, const char *name)
{
    const json_t *interface;
    size_t i;

    json_array_foreach (json_object_get(report, "interfaces"), i, interface) {
        if (text_is(interface, "name", name) && !text_is(interface, "kind", "loopback"))
            return !starts_with(address_of(report, name), "127.");
    }
    return true;
}

struct strv network_defaults(const json_t *report, const char *interface,
                             const struct strv *settings)
{
    json_auto_t *ports = fabric_best_ports(json_object_get(report, "rdma"));
    const json_t *first = json_array_get(ports, 0);
    bool gid_is_steered =
        env_get(settings, "NCCL_IB_HCA") || env_get(settings, "NCCL_IB_ADDR_RANGE") ||
        env_get(settings, "NCCL_IB_ADDR_FAMILY") || env_get(settings, "NCCL_IB_ROCE_VERSION_NUM");
    struct strv defaults = {0};

    if (name_is_enough(report, interface)) {
        env_set(&defaults, "GLOO_SOCKET_IFNAME", interface);
        set_socket_interface(&defaults, report, interface);
    }
    if (text_is(first, "kind", "efa"))
        env_set(&defaults, "FI_PROVIDER", "efa");
    if (text_is(first, "kind", "infiniband") || text_is(first, "kind", "roce"))
        set_adapters(&defaults, ports);
    if (!gid_is_steered)
        set_gid_index(&defaults, ports, address_of(report, interface));

    for (size_t i = defaults.count; i-- > 0;) {
        AUTO_FREE char *name = env_name(defaults.items[i]);

        if (env_get(settings, name))
            strv_remove(&defaults, i);
    }
    return defaults;
}
