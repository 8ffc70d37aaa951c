/* A bad link has two ends. The one at fault does badly with all of its partners, so each node is
 * rated by its best link, against the median node. */
#include "check/verdict.h"

#include "check/sample.h"
#include "util/record.h"

enum end {
    SENDER,
    RECEIVER,
    ENDS,
};

struct tally {
    int links[ENDS], broken[ENDS];
    int rdma_links, rdma_broken;
};

static const struct measure {
    const char *key;  /* in a node */
    const char *from; /* in a link */
    bool as[ENDS];
    bool is_time;
    double tolerance; /* how many times worse than the median is still normal */
    const char *problem;
} measures[] = {
    /* TCP's speed varies with the CPUs' load; RDMA's falls to half when a link loses lanes. */
    {"send_mbps", "mbps", {true, false}, false, 3, "sends slowly"},
    {"receive_mbps", "mbps", {false, true}, false, 3, "receives slowly"},
    {"round_trip_ns", "round_trip_ns", {true, true}, true, 10, "high latency"},
    {"rdma_mbps", "rdma_mbps", {true, false}, false, 1.5, "slow RDMA"},
    {"rdma_round_trip_ns", "rdma_round_trip_ns", {true, true}, true, 10, "high RDMA latency"},
};

/* One stream cannot fill a fast link, but a healthy one gets this share of up to 10 Gb/s. */
enum {
    STREAM_CEILING_MBPS = 10000,
    LEAST_SHARE = 20,
};

static bool has_passed(const json_t *node)
{
    return text_is(node, "status", "ok") || text_is(node, "status", "slow");
}

static void blame(json_t *node, const char *status, const char *problem)
{
    const char *earlier = get_text(node, "problem");

    if (!has_passed(node))
        return;
    put_textf(node, "problem", "%s%s%s", earlier, *earlier ? ", " : "", problem);
    put_text(node, "status", status);
}

static void count_link(json_t *node, struct tally *tally, const json_t *link, enum end end)
{
    bool rdma_broken = json_object_get(link, "rdma_error");

    tally->links[end]++;
    tally->broken[end] += json_object_get(link, "error") != NULL;
    tally->rdma_links += rdma_broken || json_object_get(link, "rdma_mbps");
    tally->rdma_broken += rdma_broken;
    for (const struct measure *measure = measures; measure < measures + LENGTH(measures);
         measure++) {
        int64_t value = get_number(link, measure->from), best = get_number(node, measure->key);

        if (measure->as[end] && value > 0 && (best == 0 || (value < best) == measure->is_time))
            put_number(node, measure->key, value);
    }
}

static void blame_for_all_links(json_t *node, const struct tally *tally)
{
    if (json_object_get(node, "error"))
        blame(node, "failed", get_text(node, "error"));
    if (tally->links[RECEIVER] > 0 && tally->broken[RECEIVER] == tally->links[RECEIVER])
        blame(node, "failed", "unreachable");
    if (tally->links[SENDER] > 0 && tally->broken[SENDER] == tally->links[SENDER])
        blame(node, "failed", "reaches no other node");
    if (tally->rdma_links > 0 && tally->rdma_broken == tally->rdma_links)
        blame(node, "failed", "RDMA does not work");
    if (tally->links[SENDER] + tally->links[RECEIVER] == 0)
        blame(node, "untested", "no partner answered");
}

static int64_t median_of(const json_t *nodes, const char *key)
{
    AUTO_FREE int64_t *values = reallocate(NULL, json_array_size(nodes) + 1, sizeof(*values));
    const json_t *node;
    size_t i, count = 0;

    json_array_foreach (nodes, i, node) {
        if (get_number(node, key) > 0)
            values[count++] = get_number(node, key);
    }
    return sample_median(values, count);
}

static void blame_for_speed(json_t *nodes, const struct measure *measure)
{
    double median = (double)median_of(nodes, measure->key);
    json_t *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        double value = (double)get_number(node, measure->key);

        if (value > 0 && (measure->is_time ? value / median : median / value) > measure->tolerance)
            blame(node, "slow", measure->problem);
    }
}

/* What comparing the speeds would miss: nodes that are all slow, and a rail that is not there. */
static void blame_for_equipment(json_t *nodes)
{
    int64_t usual_ports = median_of(nodes, "rdma_ports");
    json_t *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        int64_t claimed = get_number(node, "link_mbps"), sent = get_number(node, "send_mbps");

        if (claimed > STREAM_CEILING_MBPS)
            claimed = STREAM_CEILING_MBPS;
        if (text_is(node, "status", "ok") && sent > 0 && sent * LEAST_SHARE < claimed)
            blame(node, "slow", "far below its link's speed");
        if (get_number(node, "rdma_ports") < usual_ports)
            blame(node, "slow", "fewer RDMA ports than others");
    }
}

/* A broken link that neither end's failure explains, such as a firewall rule for that pair. */
static void blame_for_single_links(json_t *nodes, const json_t *positions, const json_t *links)
{
    const json_t *link;
    size_t i;

    json_array_foreach (links, i, link) {
        json_t *from = json_array_get(nodes, (size_t)get_number(positions, get_text(link, "from")));
        json_t *to = json_array_get(nodes, (size_t)get_number(positions, get_text(link, "to")));
        AUTO_FREE char *problem = format("cannot reach %s%s", get_text(link, "to"),
                                         json_object_get(link, "error") ? "" : " by RDMA");

        if (verdict_link_error(link) && !text_is(to, "status", "failed"))
            blame(from, "failed", problem);
    }
}

const char *verdict_link_error(const json_t *link)
{
    return get_text_or(link, "error", get_text_or(link, "rdma_error", NULL));
}

bool verdict_decide(json_t *nodes, const json_t *links)
{
    AUTO_FREE struct tally *tallies = allocate((json_array_size(nodes) + 1) * sizeof(*tallies));
    json_auto_t *positions = record_new();
    json_t *node, *link;
    bool passed = true;
    size_t i;

    json_array_foreach (nodes, i, node) {
        put_number(positions, get_text(node, "name"), (int64_t)i);
        put_text(node, "status", "ok");
    }
    json_array_foreach (links, i, link) {
        size_t from = (size_t)get_number(positions, get_text(link, "from"));
        size_t to = (size_t)get_number(positions, get_text(link, "to"));

        count_link(json_array_get(nodes, from), &tallies[from], link, SENDER);
        count_link(json_array_get(nodes, to), &tallies[to], link, RECEIVER);
    }
    json_array_foreach (nodes, i, node)
        blame_for_all_links(node, &tallies[i]);
    blame_for_single_links(nodes, positions, links);
    for (i = 0; i < LENGTH(measures); i++)
        blame_for_speed(nodes, &measures[i]);
    blame_for_equipment(nodes);
    json_array_foreach (nodes, i, node)
        passed &= has_passed(node);
    return passed;
}
