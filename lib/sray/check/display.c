#include "check/display.h"

#include "check/verdict.h"
#include "util/message.h"
#include "util/record.h"
#include "util/table.h"
#include "util/units.h"

enum {
    MAX_HEALTHY_ROWS = 32,
    MAX_BROKEN_LINKS = 8,
};

/* Both nanoseconds and Mb/s are shown in the unit a thousand times as large. */
static void add_cell(struct strv *cells, const json_t *node, const char *key, const char *unit)
{
    double value = (double)get_number(node, key) / 1000;

    if (value > 0)
        strv_addf(cells, "%.*f %s", value < 0.1 ? 3 : value < 10 ? 2 : 1, value, unit);
    else
        strv_add(cells, "-");
}

static void add_row(struct strv *cells, const json_t *node, bool with_rdma)
{
    const char *problem = get_text(node, "problem");

    strv_add(cells, get_text(node, "name"));
    strv_add(cells, get_text(node, "address"));
    add_cell(cells, node, "round_trip_ns", "us");
    add_cell(cells, node, "send_mbps", "Gb/s");
    add_cell(cells, node, "receive_mbps", "Gb/s");
    if (with_rdma) {
        add_cell(cells, node, "rdma_round_trip_ns", "us");
        add_cell(cells, node, "rdma_mbps", "Gb/s");
    }
    strv_addf(cells, "%s%s%s", get_text(node, "status"), *problem ? ": " : "", problem);
}

static void print_nodes(const json_t *nodes)
{
    bool with_rdma = false;
    const json_t *node;
    size_t i, healthy = 0;

    json_array_foreach (nodes, i, node)
        with_rdma |= get_number(node, "rdma_ports") > 0;

    AUTO_FREE char *heading = format("NODE,ADDRESS,ROUND TRIP,SEND,RECEIVE,%sVERDICT",
                                     with_rdma ? "RDMA READ,RDMA WRITE," : "");
    AUTO_STRV struct strv cells = strv_split(heading, ",");
    size_t columns = cells.count;
    json_array_foreach (nodes, i, node) {
        if (!text_is(node, "status", "ok") || ++healthy <= MAX_HEALTHY_ROWS)
            add_row(&cells, node, with_rdma);
    }
    table_print(&cells, columns);
    if (healthy > MAX_HEALTHY_ROWS)
        print("%zu more nodes are ok; --json lists them.\n", healthy - MAX_HEALTHY_ROWS);
}

static void print_broken_links(const json_t *links)
{
    const json_t *link;
    size_t i, broken = 0;

    json_array_foreach (links, i, link) {
        if (verdict_link_error(link) && ++broken <= MAX_BROKEN_LINKS)
            print("%s -> %s: %s\n", get_text(link, "from"), get_text(link, "to"),
                  verdict_link_error(link));
    }
    if (broken > MAX_BROKEN_LINKS)
        print("%zu more links are broken; --json lists them.\n", broken - MAX_BROKEN_LINKS);
}

void check_print(const json_t *result)
{
    const json_t *nodes = json_object_get(result, "nodes"), *first = json_array_get(nodes, 0);

    print_nodes(nodes);
    print_broken_links(json_object_get(result, "links"));
    if (json_array_size(nodes) == 1)
        print("A cluster of one node has no link to measure%s.\n",
              get_number(first, "rdma_mbps") ? "; its RDMA ran in loopback" : "");
    else if (text_is(first, "rdma_kind", "efa") || text_is(first, "rdma_kind", "iwarp"))
        print("RDMA over %s is not measured.\n", get_text(first, "rdma_kind"));
}

void check_print_allreduce(const json_t *result)
{
    print("All-reduce of %s on %s: %.1f ms, bus bandwidth %.2f GB/s, by %s over %s\n",
          size_text(get_number(result, "bytes")).text,
          count_text(get_number(result, "ranks"), "rank").text,
          (double)get_number(result, "ns") / 1e6, (double)get_number(result, "bus_mbps") / 8000,
          get_text(result, "backend"), get_text(result, "transport"));
}
