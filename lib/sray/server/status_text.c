#include "server/status_text.h"

#include <inttypes.h>
#include <string.h>

#include "hardware/summary.h"
#include "ray/variables.h"
#include "server/announce.h"
#include "util/message.h"
#include "util/parse.h"
#include "util/table.h"
#include "util/units.h"

static void print_overview(const json_t *status)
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

static void print_draining(const json_t *status)
{
    const json_t *node, *left;
    size_t i;

    json_array_foreach (json_object_get(status, "nodes"), i, node) {
        if (!get_text_or(node, "drain_reason", NULL))
            continue;
        print("%s is draining: %s", get_text(node, "name"), get_text(node, "drain_reason"));
        if (json_is_integer(left = json_object_get(node, "drain_seconds_left")))
            print("; it leaves within %lld s", json_integer_value(left));
        print("\n");
    }
}

static int64_t count_jobs(const json_t *pool, const char *states)
{
    const json_t *job;
    int64_t count = 0;
    size_t i;

    json_array_foreach (json_object_get(pool, "jobs"), i, job)
        count += list_has(states, get_text(job, "state"));
    return count;
}

static void add_pool(struct strv *cells, const json_t *pool)
{
    AUTO_STRV struct strv flags = get_strv(pool, "flags");
    AUTO_FREE char *line = shell_line(&flags);

    strv_add(cells, get_text(pool, "name"));
    strv_add(cells, get_text(pool, "state"));
    strv_addf(cells, "%" PRId64, get_number(pool, "min"));
    strv_addf(cells, "%" PRId64, get_number(pool, "max"));
    strv_addf(cells, "%" PRId64, count_jobs(pool, "starting,running,draining"));
    strv_addf(cells, "%" PRId64, count_jobs(pool, "submitting,pending"));
    if (get_number(pool, "idle") > 0)
        strv_addf(cells, "%" PRId64 "s", get_number(pool, "idle"));
    else
        strv_add(cells, "never");
    strv_add(cells, line);
}

static void print_waits(const json_t *pool, int64_t scale_limit)
{
    const char *name = get_text(pool, "name");
    const json_t *job;
    size_t i;

    if (get_text_or(pool, "problem", NULL))
        print("Pool %s: %s\n", name, get_text(pool, "problem"));
    if (get_number(pool, "max") > scale_limit)
        print("Pool %s: the site allows a cluster %s in all\n", name,
              count_text(scale_limit, "job").text);
    json_array_foreach (json_object_get(pool, "jobs"), i, job) {
        if (text_is(job, "state", "pending"))
            print("Pool %s: job %" PRId64 " is pending (%s)\n", name, get_number(job, "job"),
                  get_text_or(job, "reason", "just submitted"));
    }
}

void status_print_pools(const json_t *status)
{
    AUTO_STRV struct strv cells = strv_split("POOL,STATE,MIN,MAX,RUNNING,PENDING,IDLE,FLAGS", ",");
    const json_t *pools = json_object_get(status, "pools"), *pool;
    size_t i, columns = cells.count;

    if (json_array_size(pools) == 0) {
        print("The cluster has no pools; add one with `sray scale --max N`.\n");
        return;
    }
    json_array_foreach (pools, i, pool)
        add_pool(&cells, pool);
    table_print(&cells, columns);
    json_array_foreach (pools, i, pool)
        print_waits(pool, get_number(status, "scale_limit"));
}

void status_print(const json_t *status)
{
    AUTO_STRV struct strv cells =
        strv_split("NODE,JOB,STATE,ADDRESS,CPUS,GPUS,MEMORY,STORE,SPILLED,SPILL FOLDER", ",");
    size_t i, columns = cells.count;
    const json_t *node;

    print_overview(status);
    json_array_foreach (json_object_get(status, "nodes"), i, node)
        add_node(&cells, node);
    print("\n");
    table_print(&cells, columns);
    print_draining(status);
    if (json_array_size(json_object_get(status, "pools")) > 0) {
        print("\n");
        status_print_pools(status);
    }
    hardware_print_summary(json_object_get(status, "nodes"));
}

void status_print_ports(const json_t *status)
{
    json_t *port;
    const char *name;

    print("\nPorts on %s:", get_text(status, "head"));
    json_object_foreach (json_object_get(status, "ports"), name, port)
        print(" %s=%lld", name, json_integer_value(port));
    print("\nRay's other ports, on every node, are the kernel's choice.\n");
}
