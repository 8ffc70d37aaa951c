/* Each kind of fabric gets its variables and warnings, and nobody's own setting is overridden. */
#include "hardware_tables.h"

#include <stdlib.h>
#include <unistd.h>

#include "hardware/fabric.h"
#include "hardware/network_defaults.h"
#include "util/env.h"
#include "util/io.h"

#define PORT(device, kind, rest) "{'device':'" device "','port':1,'kind':'" kind "'," rest "}"
#define UP(gbps) "'active':true,'state':'active','mbps':" #gbps "000"
#define GID(index, type, address)                                                                  \
    "{'index':" #index ",'type':'roce-" type "','address':'" address "'}"
#define LINK_LOCAL GID(0, "v1", "fe80::1") "," GID(1, "v2", "fe80::1")
#define ADDRESS(address) LINK_LOCAL "," GID(2, "v1", address) "," GID(3, "v2", address)
#define IB(device, gbps) PORT(device, "infiniband", UP(gbps))
#define ROCE(device, gbps, gids) PORT(device, "roce", UP(gbps) ",'gids':[" gids "]")
#define DEAD(device, kind, state) PORT(device, kind, "'state':'" state "'")
#define ON_VLAN ROCE("a", 100, ADDRESS("10.9.0.1") "," GID(5, "v2", "10.0.0.1"))
#define LOOPBACK "{'name':'lo','address':'127.0.0.1','kind':'loopback'}"
#define SOCKETS "GLOO_SOCKET_IFNAME=net1 NCCL_SOCKET_IFNAME=net1"

static void test_defaults(void **state)
{
    static const struct {
        const char *ports, *settings, *defaults;
    } cases[] = {
        {"", "", SOCKETS},
        {"", "NCCL_SOCKET_IFNAME=ib", "GLOO_SOCKET_IFNAME=net1"},
        {DEAD("a", "infiniband", "down"), "", SOCKETS},
        {IB("a", 400) "," IB("b", 400), "", SOCKETS " NCCL_IB_HCA==a:1,b:1"},
        {IB("a", 400), "NCCL_IB_HCA=", SOCKETS},
        /* Storage and management adapters would slow the rest, or fail to connect. */
        {IB("a", 100) "," IB("b", 400) "," ROCE("c", 400, ADDRESS("10.0.0.1")), "",
         SOCKETS " NCCL_IB_HCA==b:1"},
        {IB("a", 100) "," ROCE("b", 400, ADDRESS("10.0.0.1")) "," ROCE("c", 400, LINK_LOCAL), "",
         SOCKETS " NCCL_IB_HCA==b:1"},
        {ROCE("a", 100, LINK_LOCAL "," GID(3, "v2", "fd00::1")), "", SOCKETS " NCCL_IB_HCA==a:1"},
        {ON_VLAN, "", SOCKETS " NCCL_IB_HCA==a:1 NCCL_IB_GID_INDEX=5"},
        {ON_VLAN, "NCCL_IB_ADDR_RANGE=10.9.0.0/24", SOCKETS " NCCL_IB_HCA==a:1"},
        {ON_VLAN, "NCCL_IB_HCA=b", SOCKETS},
        {ON_VLAN "," ROCE("b", 100, ADDRESS("10.8.0.1")), "", SOCKETS " NCCL_IB_HCA==a:1,b:1"},
        {PORT("rdmap0", "efa", UP(100)), "", SOCKETS " FI_PROVIDER=efa"},
        {PORT("rdmap0", "efa", UP(100)), "FI_PROVIDER=tcp", SOCKETS},
        {PORT("irdma0", "iwarp", UP(100)), "", SOCKETS},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text = format(
            "{'interfaces':[{'name':'net1','address':'10.0.0.1'}], 'rdma':[%s]}", cases[i].ports);
        json_auto_t *report = parse(text);
        AUTO_STRV struct strv settings = strv_split(cases[i].settings, " ");
        AUTO_STRV struct strv defaults = network_defaults(report, "net1", &settings);

        assert_words(&defaults, cases[i].defaults);
    }
}

static void test_nccl_gets_an_exact_name_where_a_prefix_matches_more(void **state)
{
    json_auto_t *report = parse("{'interfaces':[{'name':'eth1'}, {'name':'eth10'}]}");
    AUTO_STRV struct strv defaults = network_defaults(report, "eth1", &(struct strv){0});

    (void)state;
    assert_words(&defaults, "GLOO_SOCKET_IFNAME=eth1 NCCL_SOCKET_IFNAME==eth1");
}

static void test_lo_is_named_only_where_loopback_is_meant(void **state)
{
    json_auto_t *alone = parse("{'interfaces':[" LOOPBACK "]}");
    json_auto_t *routed =
        parse("{'interfaces':[" LOOPBACK ", {'name':'lo','address':'10.0.0.1'}]}");
    AUTO_STRV struct strv named = network_defaults(alone, "lo", &(struct strv){0});
    AUTO_STRV struct strv unnamed = network_defaults(routed, "lo", &(struct strv){0});

    (void)state;
    assert_words(&named, "GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo");
    assert_words(&unnamed, "");
}

static void test_conf_files_count_as_settings(void **state)
{
    static const char *const files[][2] = {
        {"nccl.conf", "#NCCL_IB_GID_INDEX=3\n\nNCCL_IB_HCA==mlx5_0"},
        {".rccl.conf", "NCCL_SOCKET_IFNAME=ib\n"},
        {"named", "FI_PROVIDER=tcp\n"},
    };
    char folder[] = "/tmp/sray-test.XXXXXX";
    AUTO_STRV struct strv env = {0}, paths = {0};

    (void)state;
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < LENGTH(files); i++) {
        strv_addf(&paths, "%s/%s", folder, files[i][0]);
        assert_int_equal(write_file(paths.items[i], 0600, files[i][1], strlen(files[i][1])), 0);
    }
    env_set(&env, "HOME", folder);
    AUTO_STRV struct strv usual = network_settings(&env, folder);
    env_set(&env, "NCCL_CONF_FILE", paths.items[2]);
    AUTO_STRV struct strv named = network_settings(&env, folder);
    for (size_t i = 0; i < paths.count; i++)
        assert_int_equal(unlink(paths.items[i]), 0);
    assert_int_equal(rmdir(folder), 0);

    assert_string_equal(env_get(&usual, "NCCL_IB_HCA"), "=mlx5_0");
    assert_string_equal(env_get(&usual, "NCCL_SOCKET_IFNAME"), "ib");
    assert_int_equal(usual.count, 3);
    assert_string_equal(env_get(&named, "NCCL_IB_HCA"), "=mlx5_0");
    assert_string_equal(env_get(&named, "FI_PROVIDER"), "tcp");
    assert_null(env_get(&named, "NCCL_SOCKET_IFNAME"));
}

static void test_warnings(void **state)
{
    static const struct {
        const char *ports;
        rlim_t locked_memory;
        const char *warning;
    } cases[] = {
        {"", 65536, NULL},
        {IB("a", 400), RLIM_INFINITY, NULL},
        {IB("a", 400), 8 << 20, "limited to 8192 KiB"},
        {DEAD("a", "roce", "disabled"), 65536, "a:1 is disabled, so traffic takes TCP"},
        {IB("a", 400) "," DEAD("b", "infiniband", "down") "," DEAD("c", "infiniband", "down"),
         RLIM_INFINITY, "b:1 is down, c:1 is down, so traffic takes the other ports"},
        /* Ports that the site does not use. */
        {IB("a", 400) "," DEAD("b", "infiniband", "disabled") "," DEAD("c", "roce", "down"),
         RLIM_INFINITY, NULL},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text = format("[%s]", cases[i].ports);
        json_auto_t *ports = parse(text);
        AUTO_STRV struct strv warnings = {0};

        fabric_warn(ports, cases[i].locked_memory, &warnings);
        assert_int_equal(warnings.count, cases[i].warning != NULL);
        if (cases[i].warning)
            assert_mentions(warnings.items[0], cases[i].warning);
    }
}

static void test_rates(void **state)
{
    (void)state;
    assert_int_equal(fabric_parse_rate("800 Gb/sec (4X XDR)\n"), 800000);
    assert_int_equal(fabric_parse_rate("2.5 Gb/sec (1X SDR)\n"), 2500);
    assert_int_equal(fabric_parse_rate(""), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_nccl_gets_an_exact_name_where_a_prefix_matches_more),
        cmocka_unit_test(test_lo_is_named_only_where_loopback_is_meant),
        cmocka_unit_test(test_conf_files_count_as_settings),
        cmocka_unit_test(test_warnings),
        cmocka_unit_test(test_rates),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
