#include "hardware/fabric.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "util/io.h"
#include "util/record.h"

enum {
    VENDOR_AMAZON = 0x1d0f,
    PHYSICAL_STATE_DISABLED = 3,
    MAX_GIDS = 1024,
    RATE_MAX = 4096,
};

/* From sysfs, since libibverbs has XDR's speed only in its later releases. */
static int64_t port_mbps(const struct ibv_device *device, int port)
{
    AUTO_FREE char *path = format("%s/ports/%d/rate", device->ibdev_path, port);
    AUTO_FREE char *rate = read_file(path, RATE_MAX, NULL);

    return rate ? fabric_parse_rate(rate) : 0;
}

static const char *port_kind(const struct ibv_context *context,
                             const struct ibv_device_attr *device, const struct ibv_port_attr *port)
{
    if (device->vendor_id == VENDOR_AMAZON)
        return "efa";
    if (context->device->transport_type == IBV_TRANSPORT_IWARP)
        return "iwarp";
    return port->link_layer == IBV_LINK_LAYER_ETHERNET ? "roce" : "infiniband";
}

static const char *port_state(const struct ibv_port_attr *port)
{
    if (port->state == IBV_PORT_ACTIVE)
        return "active";
    if (port->state == IBV_PORT_INIT || port->state == IBV_PORT_ARMED)
        return "waiting for a subnet manager";
    return port->phys_state == PHYSICAL_STATE_DISABLED ? "disabled" : "down";
}

static json_t *describe_gid(const struct ibv_gid_entry *entry)
{
    struct in6_addr raw;
    char address[INET6_ADDRSTRLEN];

    memcpy(&raw, entry->gid.raw, sizeof(raw));
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&raw);
    if (!inet_ntop(ipv4 ? AF_INET : AF_INET6, &raw.s6_addr[ipv4 ? 12 : 0], address,
                   sizeof(address)))
        return NULL;

    json_t *gid = record_new();
    put_number(gid, "index", entry->gid_index);
    put_text(gid, "type",
             entry->gid_type == IBV_GID_TYPE_ROCE_V2   ? "roce-v2"
             : entry->gid_type == IBV_GID_TYPE_ROCE_V1 ? "roce-v1"
                                                       : "ib");
    put_text(gid, "address", address);
    return gid;
}

static json_t *describe_gids(struct ibv_context *context, uint8_t port)
{
    AUTO_FREE struct ibv_gid_entry *table = allocate(MAX_GIDS * sizeof(*table));
    ssize_t count = ibv_query_gid_table(context, table, MAX_GIDS, 0);
    json_t *gids = list_new();

    for (ssize_t i = 0; i < count; i++) {
        if (table[i].port_num == port)
            list_add(gids, describe_gid(&table[i]));
    }
    return gids;
}

/* Returns 0 or an errno value. */
static int add_ports(json_t *ports, struct ibv_context *context)
{
    struct ibv_device_attr device;
    int error = ibv_query_device(context, &device);

    for (int number = 1; !error && number <= device.phys_port_cnt; number++) {
        struct ibv_port_attr port;

        if ((error = ibv_query_port(context, (uint8_t)number, &port)))
            break;

        json_t *record = record_new();
        put_text(record, "device", ibv_get_device_name(context->device));
        put_number(record, "port", number);
        put_text(record, "kind", port_kind(context, &device, &port));
        put_text(record, "state", port_state(&port));
        put_flag(record, "active", port.state == IBV_PORT_ACTIVE);
        put_number(record, "mbps", port_mbps(context->device, number));
        put(record, "gids", describe_gids(context, (uint8_t)number));
        list_add(ports, record);
    }
    return error;
}

json_t *fabric_survey(struct strv *warnings)
{
    struct ibv_device **devices = ibv_get_device_list(NULL); /* NULL if the kernel has no RDMA */
    json_t *ports = list_new();

    if (!devices)
        return ports;
    for (struct ibv_device **device = devices; *device; device++) {
        struct ibv_context *context = ibv_open_device(*device);
        int error = context ? add_ports(ports, context) : errno;

        if (context && ibv_close_device(context) != 0 && !error)
            error = errno;
        if (error && error != EPERM) /* which is a cgroup keeping another job's device from us */
            strv_addf(warnings, "cannot use the RDMA device %s: %s; check /dev/infiniband",
                      ibv_get_device_name(*device), strerror(error));
    }
    ibv_free_device_list(devices);
    return ports;
}

rlim_t fabric_raise_locked_memory(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        return RLIM_INFINITY;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_MEMLOCK, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}
