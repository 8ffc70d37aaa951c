#include "hardware/network_choice.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "util/message.h"
#include "util/record.h"

struct subnet {
    uint32_t address;
    int prefix;
};

/* Which of a node's interfaces are acceptable. What is left zero accepts all. */
struct wish {
    struct subnet subnet;
    const char *name;
    bool as_reached; /* only the address from which the node reached the head */
    bool local_too;  /* loopback and private bridges as well */
};

static const struct wish routed = {.as_reached = true};

/* One interface for each node, ranked by its weakest. */
struct candidate {
    json_t *links;
    bool rdma, as_reached;
    int64_t mbps;
};

static bool parse_address(const char *text, uint32_t *address)
{
    struct in_addr raw = {0};
    bool valid = inet_pton(AF_INET, text, &raw) == 1;

    *address = ntohl(raw.s_addr);
    return valid;
}

static bool parse_subnet(const char *text, struct subnet *subnet)
{
    AUTO_FREE char *address = copy_part(text, strcspn(text, "/"));
    const char *digits = text + strlen(address) + 1;
    char *end;
    long prefix = strtol(digits, &end, 10);

    subnet->prefix = (int)prefix;
    return end != digits && !*end && prefix >= 0 && prefix <= 32 &&
           parse_address(address, &subnet->address);
}

static uint32_t netmask(int prefix)
{
    return prefix > 0 ? UINT32_MAX << (32 - prefix) : 0;
}

static struct subnet subnet_of(const json_t *link)
{
    int64_t prefix = get_number(link, "prefix");
    struct subnet subnet = {.prefix = prefix > 0 && prefix <= 32 ? (int)prefix : 32};

    if (parse_address(get_text(link, "address"), &subnet.address))
        subnet.address &= netmask(subnet.prefix);
    return subnet;
}

static bool is_local(const json_t *link)
{
    return text_is(link, "kind", "loopback") || text_is(link, "kind", "private");
}

static bool is_as_reached(const json_t *link, const json_t *report)
{
    return text_is(link, "address", get_text(report, "reached_from"));
}

static json_t *find_link(const json_t *report, const struct wish *wish)
{
    json_t *link, *best = NULL;
    size_t i;

    json_array_foreach (json_object_get(report, "interfaces"), i, link) {
        uint32_t address;

        if (parse_address(get_text(link, "address"), &address) &&
            !((address ^ wish->subnet.address) & netmask(wish->subnet.prefix)) &&
            (!wish->name || text_is(link, "name", wish->name)) &&
            (!wish->as_reached || is_as_reached(link, report)) &&
            (wish->local_too || !is_local(link)) &&
            (!best || get_number(link, "mbps") > get_number(best, "mbps")))
            best = link;
    }
    return best;
}

static const char *host_of(const json_t *report)
{
    return get_text_or(report, "host", get_text(report, "name"));
}

static char *describe_lack(const json_t *report)
{
    char *text = format("%s has only", get_text(report, "name"));
    const json_t *link;
    size_t i;

    json_array_foreach (json_object_get(report, "interfaces"), i, link)
        append(&text, "%s %s (%s/%d)", i ? "," : "", get_text(link, "name"),
               get_text(link, "address"), (int)get_number(link, "prefix"));
    if (i == 0)
        append(&text, " links that are down or have no IPv4 address");
    return text;
}

/* Finds each node's link, given the head's. Returns NULL, or the obstacle, to be freed. */
static char *gather(const json_t *reports, json_t *head_link, const struct wish *wish,
                    struct candidate *candidate)
{
    json_auto_t *owners = record_new();
    const char *head_host = host_of(json_array_get(reports, 0));
    json_t *report;
    size_t i;

    json_array_foreach (reports, i, report) {
        json_t *link = strcmp(host_of(report), head_host) ? find_link(report, wish) : head_link;

        if (!link)
            return describe_lack(report);

        /* Each host has a bridge of its own with this address, whatever its name. */
        const char *address = get_text(link, "address");
        const json_t *owner = json_object_get(owners, address);
        if (owner && strcmp(host_of(owner), host_of(report)) != 0)
            return format("%s and %s both have the address %s", get_text(owner, "name"),
                          get_text(report, "name"), address);
        put(owners, address, json_incref(report));

        list_add(candidate->links, json_incref(link));
        candidate->rdma &= text_is(link, "kind", "infiniband") || text_is(link, "kind", "roce");
        candidate->as_reached &=
            is_as_reached(link, report) || (i == 0 && json_array_size(reports) > 1);
        if (get_number(link, "mbps") < candidate->mbps)
            candidate->mbps = get_number(link, "mbps");
    }
    return NULL;
}

static bool is_better(const struct candidate *a, const json_t *b)
{
    if (a->rdma != get_flag(b, "rdma"))
        return a->rdma;
    if (a->mbps != get_number(b, "mbps"))
        return a->mbps > get_number(b, "mbps");
    return a->as_reached;
}

static json_t *describe_choice(const struct candidate *candidate, const char *why)
{
    const json_t *link = json_array_get(candidate->links, 0);
    struct subnet subnet = subnet_of(link);
    json_t *choice = record_new(), *nodes = list_new();
    AUTO_FREE char *reason = copy(why);
    size_t i;

    if (candidate->rdma)
        append(&reason, "; %s", text_is(link, "kind", "roce") ? "RoCE" : "InfiniBand");
    if (candidate->mbps > 0)
        append(&reason, "; %g Gb/s", (double)candidate->mbps / 1000);
    json_array_foreach (candidate->links, i, link) {
        json_t *node = record_new();

        put_text(node, "interface", get_text(link, "name"));
        put_text(node, "address", get_text(link, "address"));
        list_add(nodes, node);
    }
    put_textf(choice, "subnet", "%u.%u.%u.%u/%d", subnet.address >> 24, subnet.address >> 16 & 255,
              subnet.address >> 8 & 255, subnet.address & 255, subnet.prefix);
    put_text(choice, "reason", reason);
    put_flag(choice, "rdma", candidate->rdma);
    put_number(choice, "mbps", candidate->mbps);
    put(choice, "nodes", nodes);
    return choice;
}

struct search {
    const json_t *reports;
    json_t *choices;
    char *obstacle; /* the first that was met */
};

/* Adds the network, if all have it, by rank among the choices from `first` on. */
static void consider(struct search *search, json_t *head_link, const struct wish *wish,
                     size_t first, const char *why)
{
    json_auto_t *links = list_new();
    struct candidate candidate = {links, .rdma = true, .as_reached = true, .mbps = INT64_MAX};
    AUTO_FREE char *obstacle = head_link ? gather(search->reports, head_link, wish, &candidate)
                                         : describe_lack(json_array_get(search->reports, 0));
    const json_t *other;
    size_t i;

    if (obstacle) {
        if (!search->obstacle)
            search->obstacle = copy(obstacle);
        return;
    }

    json_auto_t *choice = describe_choice(&candidate, why);
    json_array_foreach (search->choices, i, other) {
        if (json_equal(json_object_get(other, "nodes"), json_object_get(choice, "nodes")))
            return;
    }
    for (i = first; (other = json_array_get(search->choices, i)) && !is_better(&candidate, other);)
        i++;
    if (json_array_insert(search->choices, i, choice) < 0)
        die("out of memory");
}

/* Where the others called the head. Its own call does not tell, if its name leads to loopback;
 * the interface that is named as theirs is then the likeliest. */
static json_t *reached_link(const json_t *reports)
{
    const json_t *head = json_array_get(reports, 0);
    json_t *own = find_link(head, &routed), *other = find_link(json_array_get(reports, 1), &routed);

    return own || !other ? own : find_link(head, &(struct wish){.name = get_text(other, "name")});
}

static void search_freely(struct search *search)
{
    static const struct wish loopback = {.subnet = {INADDR_LOOPBACK, 8}, .local_too = true};
    const json_t *head = json_array_get(search->reports, 0);
    json_t *link, *head_reached = reached_link(search->reports);
    size_t i;

    json_array_foreach (json_object_get(head, "interfaces"), i, link) {
        struct wish wish = {.subnet = subnet_of(link)};

        if (!is_local(link))
            consider(search, find_link(head, &wish), &wish, 0,
                     "the fastest working network that all nodes share");
    }

    size_t shared = json_array_size(search->choices);
    json_array_foreach (json_object_get(head, "interfaces"), i, link) {
        if (head_reached ? link == head_reached : !is_local(link))
            consider(search, link, &routed, shared, "the route by which the nodes reach the head");
    }
    if (json_array_size(search->choices) == 0 && !find_link(head, &(struct wish){0}))
        consider(search, find_link(head, &loopback), &loopback, 0, "the node has no other network");
}

json_t *network_choices(const json_t *reports, const char *iface, char **error)
{
    struct search search = {.reports = reports, .choices = list_new()};
    struct wish wish = {.name = iface && !strchr(iface, '/') ? iface : NULL, .local_too = true};

    *error = NULL;
    if (!iface) {
        search_freely(&search);
    } else if (wish.name || parse_subnet(iface, &wish.subnet)) {
        AUTO_FREE char *why = format("asked for with iface=%s", iface);

        consider(&search, find_link(json_array_get(reports, 0), &wish), &wish, 0, why);
    } else {
        search.obstacle = copy("it is not an IPv4 subnet such as 10.1.0.0/16");
    }

    if (json_array_size(search.choices) == 0 && iface)
        *error = format("cannot use the network %s: %s; give --ray-iface a name or subnet that "
                        "every node has, or leave it out",
                        iface, search.obstacle);
    else if (json_array_size(search.choices) == 0)
        *error = format("the nodes share no network: %s; name one with --ray-iface=NAME|CIDR",
                        search.obstacle);
    free(search.obstacle);
    return search.choices;
}
