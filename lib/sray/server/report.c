#include "server/report.h"

#include <inttypes.h>
#include <string.h>

#include "hardware/summary.h"
#include "ray/variables.h"
#include "server/announce.h"
#include "util/message.h"
#include "util/table.h"
#include "util/units.h"

static void report_overview(const json_t *status)
{
    AUTO_FREE char *job = cluster_job(status), *resources = describe_resources(status);
    const char *state = get_text(status, "state");

    if (get_number(status, "job"))
        print("Job        %s\n", job);
    print("State      %s%s\n", state,
          strcmp(state, "waiting") == 0 ? " (Ray starts with its first client, or `sray start`)"
                                        : "");
    print("Resources  %s\n", resources);
    if (get_text_or(status, "ray_version", NULL)) {
        print("Ray        %s in %s (Python %s)\n", get_text(status, "ray_version"),
              get_text(status, "python"), get_text(status, "python_version"));
    }
    if (get_text_or(status, "address", NULL)) {
        print("Address    %s\n", get_text(status, "address"));
        print("Network    %s: %s\n", get_text(status, "network"),
              get_text(status, "network_reason"));
    }
    if (get_text_or(status, "dashboard", NULL))
        print("Dashboard  %s\n", get_text(status, "dashboard"));
}

static void add_node(struct strv *cells, const json_t *node)
{
    strv_addf(cells, "%s%s", get_text(node, "name"), get_flag(node, "head") ? " (head)" : "");
    strv_addf(cells, "%" PRId64, get_number(node, "job"));
    strv_add(cells, get_text(node, "state"));
    strv_add(cells, get_text_or(node, "address", "-"));
    strv_addf(cells, "%" PRId64, get_number(node, "cpus"));
    strv_addf(cells, "%" PRId64, get_number(node, "gpus"));
    strv_add(cells, size_text(get_number(node, "memory")).text);
    strv_add(cells, size_text(get_number(node, "object_store")).text);
    strv_add(cells, size_text(get_number(node, "spilled")).text);
    strv_add(cells, get_text_or(node, "spill", "-"));
}

void report_status(const json_t *status)
{
    AUTO_STRV struct strv cells =
        strv_split("NODE,JOB,STATE,ADDRESS,CPUS,GPUS,MEMORY,STORE,SPILLED,SPILL FOLDER", ",");
    size_t i, columns = cells.count;
    const json_t *node;

    report_overview(status);
    json_array_foreach (json_object_get(status, "nodes"), i, node)
        add_node(&cells, node);
    print("\n");
    table_print(&cells, columns);
    hardware_print_summary(json_object_get(status, "nodes"));
}

void report_ports(const json_t *status)
{
    json_t *port;
    const char *name;

    print("\nPorts on %s:", get_text(status, "head"));
    json_object_foreach (json_object_get(status, "ports"), name, port)
        print(" %s=%lld", name, json_integer_value(port));
    print("\nRay's other ports, on every node, are the kernel's choice.\n");
}
