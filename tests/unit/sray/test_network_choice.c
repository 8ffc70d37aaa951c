/* The nodes' networks are ranked, and those that lead nowhere are never offered. */
#include "hardware_tables.h"

#include <stdlib.h>

#include "hardware/interfaces.h"
#include "hardware/network_choice.h"

#define LO "lo,127.0.0.1,8,loopback,0 "

/* Nodes are parted by ";". Each is "HOST REACHED_FROM NAME,ADDRESS,PREFIX,KIND,MBPS...". */
static json_t *reports_of(const char *cluster)
{
    AUTO_STRV struct strv nodes = strv_split(cluster, ";");
    json_t *reports = list_new();

    for (size_t i = 0; i < nodes.count; i++) {
        AUTO_STRV struct strv words = strv_split(nodes.items[i], " ");
        json_t *report = record_new(), *interfaces = list_new();

        for (size_t j = 2; j < words.count; j++) {
            AUTO_STRV struct strv fields = strv_split(words.items[j], ",");
            json_t *interface = record_new();

            put_text(interface, "name", fields.items[0]);
            put_text(interface, "address", fields.items[1]);
            put_number(interface, "prefix", strtol(fields.items[2], NULL, 10));
            put_text(interface, "kind", fields.items[3]);
            put_number(interface, "mbps", strtol(fields.items[4], NULL, 10));
            list_add(interfaces, interface);
        }
        put_textf(report, "name", "n%zu", i + 1);
        put_text(report, "host", words.items[0]);
        put_text(report, "reached_from", words.items[1]);
        put(report, "interfaces", interfaces);
        list_add(reports, report);
    }
    return reports;
}

/* Each choice as its nodes' addresses, parted by commas. */
static struct strv summarize(const json_t *choices)
{
    struct strv summary = {0};
    const json_t *choice, *node;
    size_t i, j;

    json_array_foreach (choices, i, choice) {
        AUTO_FREE char *text = NULL;

        json_array_foreach (json_object_get(choice, "nodes"), j, node)
            append(&text, "%s%s", j ? "," : "", get_text(node, "address"));
        strv_add(&summary, text);
    }
    return summary;
}

#define THREE_NETWORKS                                                                             \
    "a 10.0.0.1 " LO "eno1,10.0.0.1,24,ethernet,1000 ens1,10.1.0.1,24,ethernet,200000 "            \
    "ib0,10.2.0.1,16,infiniband,100000;"                                                           \
    "b 10.0.0.2 " LO "ibp1,10.2.7.2,16,infiniband,100000 eno1,10.0.0.2,24,ethernet,1000 "          \
    "ens1,10.1.0.2,24,ethernet,200000"

static const struct {
    const char *cluster, *iface, *choices, *text; /* of the first reason, or of the error */
} cases[] = {
    {THREE_NETWORKS, NULL, "10.2.0.1,10.2.7.2 10.1.0.1,10.1.0.2 10.0.0.1,10.0.0.2",
     "InfiniBand; 100 Gb/s"},
    {THREE_NETWORKS, "eno1", "10.0.0.1,10.0.0.2", "iface=eno1"},
    {THREE_NETWORKS, "10.2.0.0/15", "10.2.0.1,10.2.7.2", "iface=10.2.0.0/15"},
    {THREE_NETWORKS, "ib0", "", "n2 has only lo (127.0.0.1/8), ibp1 (10.2.7.2/16)"},
    {THREE_NETWORKS, "10.9.0.0/16", "", "n1 has only"},
    {THREE_NETWORKS, "lo", "", "n1 and n2 both have the address 127.0.0.1"},
    {THREE_NETWORKS, "10.0.0.0/33", "", "not an IPv4 subnet"},
    {THREE_NETWORKS, "10.0.0/8", "", "not an IPv4 subnet"},
    {THREE_NETWORKS, "10.0.0.0/", "", "not an IPv4 subnet"},
    /* A network is as fast as its slowest node. */
    {"a - x,10.0.0.1,24,ethernet,25000 y,10.1.0.1,24,ethernet,10000;"
     "b - x,10.0.0.2,24,ethernet,1000 y,10.1.0.2,24,ethernet,10000",
     NULL, "10.1.0.1,10.1.0.2 10.0.0.1,10.0.0.2", "10 Gb/s"},
    /* Of equals, the one known to work. */
    {"a 127.0.1.1 x,10.0.0.1,24,ethernet,0 y,10.1.0.1,24,ethernet,0;"
     "b 10.1.0.2 x,10.0.0.2,24,ethernet,0 y,10.1.0.2,24,ethernet,0",
     NULL, "10.1.0.1,10.1.0.2 10.0.0.1,10.0.0.2", "all nodes share"},
    /* One node lacks the fabric; all have bridges, known by name or not. */
    {"a 10.0.0.1 ib0,10.2.0.1,16,infiniband,100000 docker0,172.17.0.1,16,private,10000 "
     "br9,192.168.9.1,24,ethernet,10000 x,10.0.0.1,24,ethernet,1000;"
     "b 10.0.0.2 docker0,172.17.0.2,16,private,10000 br9,192.168.9.1,24,ethernet,10000 "
     "x,10.0.0.2,24,ethernet,1000",
     NULL, "10.0.0.1,10.0.0.2", "1 Gb/s"},
    /* Routed racks, and clouds that give each node a /32. */
    {"a 10.0.1.1 x,10.0.1.1,24,ethernet,0; b 10.0.2.1 y,10.9.0.1,24,ethernet,0 "
     "x,10.0.2.1,24,ethernet,0",
     NULL, "10.0.1.1,10.0.2.1", "route"},
    {"a 127.0.0.1 " LO "x,10.0.0.1,32,ethernet,0; b 10.0.0.2 " LO "x,10.0.0.2,32,ethernet,0", NULL,
     "10.0.0.1,10.0.0.2", "route"},
    {"a 127.0.1.1 ib0,10.2.0.1,16,infiniband,100000 x,10.0.1.1,24,ethernet,0;"
     "b 10.0.2.1 x,10.0.2.1,24,ethernet,0",
     NULL, "10.0.1.1,10.0.2.1", "route"},
    {"a - x,10.0.1.1,24,ethernet,0; b - x,10.0.2.1,24,ethernet,0", NULL, "", "n2 has only x"},
    /* Two reports from one host, and hosts on their own. */
    {"a - " LO
     "x,10.0.0.1,24,ethernet,0; b - x,10.0.0.2,24,ethernet,0; b - x,10.0.0.2,24,ethernet,0",
     NULL, "10.0.0.1,10.0.0.2,10.0.0.2", "share"},
    {"a 127.0.0.1 " LO "x,10.0.0.1,24,ethernet,0", NULL, "10.0.0.1", "share"},
    {"a 127.0.0.1 " LO "docker0,172.17.0.1,16,private,0", NULL, "127.0.0.1", "no other network"},
    {"a - " LO "; a - " LO, NULL, "127.0.0.1,127.0.0.1", "no other network"},
    {"a - " LO "; b - " LO, NULL, "", "share no network"},
    {"a -", NULL, "", "n1 has only links that are down"},
};

static void test_choices(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *error = NULL;
        json_auto_t *reports = reports_of(cases[i].cluster);
        json_auto_t *choices = network_choices(reports, cases[i].iface, &error);
        AUTO_STRV struct strv summary = summarize(choices);

        assert_words(&summary, cases[i].choices);
        assert_int_equal(error != NULL, summary.count == 0);
        assert_mentions(error ? error : get_text(json_array_get(choices, 0), "reason"),
                        cases[i].text);
    }
}

static void test_a_choice_names_its_subnet_and_each_nodes_interface(void **state)
{
    AUTO_FREE char *error = NULL;
    json_auto_t *reports = reports_of(THREE_NETWORKS);
    json_auto_t *choices = network_choices(reports, NULL, &error);
    const json_t *best = json_array_get(choices, 0), *nodes = json_object_get(best, "nodes");

    (void)state;
    assert_string_equal(get_text(best, "subnet"), "10.2.0.0/16");
    assert_string_equal(get_text(json_array_get(nodes, 0), "interface"), "ib0");
    assert_string_equal(get_text(json_array_get(nodes, 1), "interface"), "ibp1");
}

static void test_private_interfaces(void **state)
{
    (void)state;
    assert_true(interface_is_private("docker0", "172.17.0.1"));
    assert_true(interface_is_private("br-3fa85f6457b2", "172.18.0.1"));
    assert_true(interface_is_private("virbr0", "192.168.122.1"));
    assert_true(interface_is_private("enp0s20u1", "169.254.3.1"));
    assert_false(interface_is_private("br0", "10.0.0.1"));
    assert_false(interface_is_private("br-data", "172.17.0.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_choices),
        cmocka_unit_test(test_a_choice_names_its_subnet_and_each_nodes_interface),
        cmocka_unit_test(test_private_interfaces),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
