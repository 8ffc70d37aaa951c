/* The check's schedule is short and fair, and its verdict falls on the node at fault. */
#include "hardware_tables.h"

#include <sys/mman.h>
#include <unistd.h>

#include "check/display.h"
#include "check/sample.h"
#include "check/schedule.h"
#include "check/verdict.h"
#include "util/io.h"
#include "util/record.h"

enum {
    MOST_NODES = 130
};

static void test_every_node_meets_several_others_one_at_a_time(void **state)
{
    (void)state;
    for (int nodes = 2; nodes <= MOST_NODES; nodes++) {
        bool sent[MOST_NODES][MOST_NODES] = {0};
        int partners[MOST_NODES] = {0};

        for (int step = 0; step < schedule_steps(nodes); step++) {
            int busy[MOST_NODES] = {0};

            for (int node = 0; node < nodes; node++) {
                int target = schedule_target(nodes, step, node);

                if (target < 0)
                    continue;
                assert_true(target < nodes && !sent[node][target]);
                assert_int_equal(busy[node]++ + busy[target]++, 0);
                sent[node][target] = true;
                partners[node]++;
            }
        }
        for (int node = 0; node < nodes; node++) {
            assert_true(partners[node] >= (nodes == 2 ? 1 : 2));
            for (int other = 0; other < nodes; other++)
                assert_int_equal(sent[node][other], sent[other][node]);
        }
    }
}

static void test_steps_grow_with_the_logarithm(void **state)
{
    (void)state;
    assert_int_equal(schedule_steps(1), 1);
    assert_int_equal(schedule_steps(2), 2);
    assert_int_equal(schedule_steps(8), 6);
    assert_int_equal(schedule_steps(1000), 20);
    assert_int_equal(schedule_steps(4096), 24);
}

static void test_lost_flipped_and_misplaced_words_are_noticed(void **state)
{
    uint64_t words[64] = {0};

    (void)state;
    assert_int_equal(sample_count_wrong(words, LENGTH(words), 7), LENGTH(words));
    sample_fill(words, LENGTH(words), 7);
    assert_int_equal(sample_count_wrong(words, LENGTH(words), 7), 0);
    words[63] ^= 1;
    words[1] = words[2];
    assert_int_equal(sample_count_wrong(words, LENGTH(words), 7), 2);
}

/* A fault changes the links from one node, to one, or both; "" is any. */
struct fault {
    const char *from, *to, *link;
};

static json_t *check_with(int count, const struct fault *faults, const char *last_node)
{
    json_t *result = record_new(), *nodes = list_new(), *links = list_new();
    json_auto_t *oddity = parse(last_node ? last_node : "{}");

    for (int i = 0; i < count; i++) {
        json_t *node = parse("{'address':'10.0.0.1', 'link_mbps':100000, 'rdma_ports':2}");

        put_textf(node, "name", "n%d", i + 1);
        if (i == count - 1)
            assert_int_equal(json_object_update(node, oddity), 0);
        list_add(nodes, node);
    }
    for (int turn = 0; turn < schedule_steps(count) * count; turn++) {
        int from = turn % count, to = schedule_target(count, turn / count, from);

        if (to < 0 || (json_object_get(oddity, "error") && (from == count - 1 || to == count - 1)))
            continue;
        json_t *link = parse("{'round_trip_ns':30000, 'mbps':20000, 'rdma_mbps':90000}");
        put_textf(link, "from", "n%d", from + 1);
        put_textf(link, "to", "n%d", to + 1);
        for (const struct fault *fault = faults; fault->link; fault++) {
            json_auto_t *change = parse(fault->link);

            if ((!*fault->from || text_is(link, "from", fault->from)) &&
                (!*fault->to || text_is(link, "to", fault->to)))
                assert_int_equal(json_object_update(link, change), 0);
        }
        list_add(links, link);
    }
    put_flag(result, "passed", verdict_decide(nodes, links));
    put(result, "nodes", nodes);
    put(result, "links", links);
    return result;
}

#define CUT "{'error':'timed out', 'mbps':0, 'round_trip_ns':0, 'rdma_mbps':null}"
#define BOTH_WAYS(node, link)                                                                      \
    {                                                                                              \
        {node, "", link},                                                                          \
        {                                                                                          \
            "", node, link                                                                         \
        }                                                                                          \
    }

static void test_verdicts(void **state)
{
    static const struct {
        int nodes;
        bool passed;
        struct fault faults[3];
        const char *last_node, *problems;
    } cases[] = {
        {1, true, {{0}}, NULL, ""},
        {9, true, {{0}}, NULL, ""},
        {3, false, BOTH_WAYS("n2", CUT), NULL, "n2: unreachable"},
        {99, false, BOTH_WAYS("n41", CUT), NULL, "n41: unreachable"},
        {4, false, {{"", "n1", CUT}}, NULL, "n1: unreachable"},
        {4, false, {{"n3", "", CUT}}, NULL, "n3: reaches no other node"},
        {4, false, {{"n3", "n2", CUT}}, NULL, "n3: cannot reach n2"},
        {2, false, {{"n1", "n2", CUT}}, NULL, "n1: reaches no other node n2: unreachable"},
        {3, true, {{"n2", "", "{'mbps':900}"}}, NULL, "n2: sends slowly"},
        {3, true, BOTH_WAYS("n1", "{'mbps':900}"), NULL, "n1: sends slowly, receives slowly"},
        {4, true, {{"n1", "n2", "{'mbps':900}"}}, NULL, ""},
        {4, true, BOTH_WAYS("n4", "{'round_trip_ns':900000}"), NULL, "n4: high latency"},
        {2,
         true,
         {{"", "", "{'mbps':90}"}},
         NULL,
         "n1: far below its link's speed n2: far below its link's speed"},
        {4, true, BOTH_WAYS("n2", "{'rdma_mbps':45000}"), NULL, "n2: slow RDMA"},
        {4, false, BOTH_WAYS("n2", "{'rdma_error':'x'}"), NULL, "n2: RDMA does not work"},
        {4, false, {{"n2", "n4", "{'rdma_error':'x'}"}}, NULL, "n2: cannot reach n4 by RDMA"},
        {3, true, {{0}}, "{'rdma_ports':1}", "n3: fewer RDMA ports than others"},
        {3, false, {{0}}, "{'error':'is silent'}", "n3: is silent"},
        {2, false, {{0}}, "{'error':'is silent'}", "n1: no partner answered n2: is silent"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *result = check_with(cases[i].nodes, cases[i].faults, cases[i].last_node);
        AUTO_STRV struct strv problems = {0};
        const json_t *node;
        size_t j;

        json_array_foreach (json_object_get(result, "nodes"), j, node) {
            if (!text_is(node, "status", "ok"))
                strv_addf(&problems, "%s: %s", get_text(node, "name"), get_text(node, "problem"));
        }
        assert_words(&problems, cases[i].problems);
        assert_int_equal(get_flag(result, "passed"), cases[i].passed);
    }
}

static char *printed_table(const json_t *result)
{
    int file = memfd_create("table", 0), saved = dup(STDOUT_FILENO);

    assert_true(file >= 0 && saved >= 0 && dup2(file, STDOUT_FILENO) >= 0);
    check_print(result);
    assert_true(dup2(saved, STDOUT_FILENO) >= 0 && lseek(file, 0, SEEK_SET) == 0);

    char *text = read_all(file, 1 << 20, NULL);
    close_fd(&file);
    close_fd(&saved);
    return text;
}

static void test_a_long_table_still_shows_the_bad_node(void **state)
{
    static const struct fault faults[3] = BOTH_WAYS("n90", CUT);
    json_auto_t *result = check_with(100, faults, NULL);
    AUTO_FREE char *table = printed_table(result);

    (void)state;
    assert_mentions(table, "\nn1    10.0.0.1  30.0 us     20.0 Gb/s  20.0 Gb/s");
    assert_mentions(table, "  failed: unreachable\n67 more nodes are ok");
    assert_mentions(table, " -> n90: timed out\n");
    assert_mentions(table, "6 more links are broken");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_node_meets_several_others_one_at_a_time),
        cmocka_unit_test(test_steps_grow_with_the_logarithm),
        cmocka_unit_test(test_lost_flipped_and_misplaced_words_are_noticed),
        cmocka_unit_test(test_verdicts),
        cmocka_unit_test(test_a_long_table_still_shows_the_bad_node),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
