#include "hardware/fabric.h"

#include <stdlib.h>
#include <string.h>

#include "util/record.h"

/* The usual defaults are 64 KiB and 8 MiB; sites that mean to use RDMA lift the limit. */
static const rlim_t enough_locked_memory = 1 << 30;

int64_t fabric_parse_rate(const char *text)
{
    double gbps = strtod(text, NULL);

    return gbps > 0 && gbps < INT32_MAX ? (int64_t)(gbps * 1000) : 0;
}

const json_t *fabric_gid(const json_t *port, const char *address)
{
    const json_t *gid, *routable = NULL;
    size_t i;

    json_array_foreach (json_object_get(port, "gids"), i, gid) {
        const char *own = get_text(gid, "address");

        if (!text_is(gid, "type", "roce-v2"))
            continue;
        if (address ? strcmp(own, address) == 0 : !strchr(own, ':'))
            return gid;
        if (!address && !routable && !starts_with(own, "fe80:"))
            routable = gid;
    }
    return routable;
}

/* An Ethernet port that has no address is one that the site does not use. */
static bool is_configured(const json_t *port)
{
    return !text_is(port, "kind", "roce") || fabric_gid(port, NULL);
}

static json_t *ports_like(const json_t *ports, const json_t *model)
{
    json_t *group = list_new(), *port;
    size_t i;

    json_array_foreach (ports, i, port) {
        if (get_flag(port, "active") && is_configured(port) &&
            text_is(port, "kind", get_text(model, "kind")) &&
            get_number(port, "mbps") == get_number(model, "mbps"))
            list_add(group, json_incref(port));
    }
    return group;
}

json_t *fabric_best_ports(const json_t *ports)
{
    json_t *best = list_new(), *port;
    int64_t best_worth = -1;
    size_t i;

    json_array_foreach (ports, i, port) {
        json_auto_t *group = ports_like(ports, port);
        int64_t count = (int64_t)json_array_size(group);
        int64_t worth = count * get_number(port, "mbps") + text_is(port, "kind", "infiniband");

        if (count > 0 && worth > best_worth) {
            json_decref(best);
            best = json_incref(group);
            best_worth = worth;
        }
    }
    return best;
}

void fabric_warn(const json_t *ports, rlim_t locked_memory, struct strv *warnings)
{
    json_auto_t *best = fabric_best_ports(ports);
    bool usable = json_array_size(best) > 0;
    AUTO_FREE char *faults = NULL;
    const json_t *port;
    size_t i;

    json_array_foreach (ports, i, port) {
        bool spare = usable && (!is_configured(port) || text_is(port, "state", "disabled"));

        if (!get_flag(port, "active") && !spare)
            append(&faults, "%s%s:%d is %s", faults ? ", " : "", get_text(port, "device"),
                   (int)get_number(port, "port"), get_text(port, "state"));
    }
    if (faults)
        strv_addf(warnings, "RDMA port %s, so traffic takes %s; show `ibv_devinfo` to your admin",
                  faults, usable ? "the other ports" : "TCP");
    if (usable && locked_memory < enough_locked_memory)
        strv_addf(warnings,
                  "locked memory is limited to %llu KiB, too little for RDMA; slurmd needs "
                  "LimitMEMLOCK=infinity, and slurm.conf PropagateResourceLimitsExcept=MEMLOCK",
                  (unsigned long long)locked_memory >> 10);
}
