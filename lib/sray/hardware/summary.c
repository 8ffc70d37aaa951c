#include "hardware/summary.h"

#include "hardware/fabric.h"
#include "util/env.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "util/record.h"
#include "util/units.h"

static void add_cpus(char **text, const json_t *topology)
{
    if (topology)
        append(text, "  CPUs      %s (%s, %s, NUMA %s): %s\n", get_text(topology, "cpuset"),
               count_text(get_number(topology, "cores"), "core").text,
               count_text(get_number(topology, "threads"), "thread").text,
               get_text(topology, "numa_nodes"), get_text(topology, "reason"));
}

static void add_gpus(char **text, const json_t *hardware)
{
    AUTO_STRV struct strv masks = get_strv(hardware, "gpu_masks");
    AUTO_FREE char *joined = strv_join(&masks, " ");

    if (get_number(hardware, "gpus") > 0)
        append(text, "  GPUs      %d x %s: %s\n", (int)get_number(hardware, "gpus"),
               get_text_or(hardware, "gpu_model", get_text(hardware, "gpu_vendor")),
               *joined ? joined : "no mask");
}

static const char *port_use(const json_t *port, const json_t *best)
{
    const json_t *chosen;
    size_t i;

    json_array_foreach (best, i, chosen) {
        if (chosen == port)
            return "chosen";
    }
    if (!get_flag(port, "active"))
        return get_text(port, "state");
    return text_is(port, "kind", "roce") && !fabric_gid(port, NULL) ? "has no address"
                                                                    : "others carry more";
}

static void add_fabric(char **text, const json_t *ports)
{
    json_auto_t *best = fabric_best_ports(ports);
    const json_t *port;
    size_t i;

    if (json_array_size(ports) == 0)
        append(text, "  Fabric    TCP: no RDMA device\n");
    json_array_foreach (ports, i, port)
        append(text, "  %-9s %s:%d (%s, %g Gb/s): %s\n", i ? "" : "Fabric",
               get_text(port, "device"), (int)get_number(port, "port"), get_text(port, "kind"),
               (double)get_number(port, "mbps") / 1000, port_use(port, best));
}

static char *describe(const json_t *node)
{
    const json_t *hardware = json_object_get(node, "hardware");
    AUTO_STRV struct strv variables = get_strv(node, "variables");
    char *text = NULL;

    add_cpus(&text, json_object_get(hardware, "topology"));
    add_gpus(&text, hardware);
    add_fabric(&text, json_object_get(hardware, "rdma"));
    env_unset(&variables, "VLLM_HOST_IP"); /* the node's address, which no two share */

    AUTO_FREE char *joined = strv_join(&variables, " ");
    if (*joined)
        append(&text, "  Defaults  %s\n", joined);
    return text;
}

void hardware_print_summary(const json_t *nodes)
{
    json_auto_t *groups = record_new(); /* from a description to the names that it fits */
    const char *description;
    json_t *node, *group;
    size_t i;

    json_array_foreach (nodes, i, node) {
        if (!json_object_get(node, "hardware") || text_is(node, "state", "gone"))
            continue;

        AUTO_FREE char *text = describe(node);
        if (!json_object_get(groups, text) && json_object_set_new_nocheck(groups, text, list_new()))
            die("out of memory");
        list_add(json_object_get(groups, text), json_incref(json_object_get(node, "name")));
    }
    json_object_foreach (groups, description, group) {
        AUTO_STRV struct strv names = get_strv(groups, description);
        AUTO_FREE char *list = hostlist_compress(&names);

        print("\n%s\n%s", list, description);
    }
}
