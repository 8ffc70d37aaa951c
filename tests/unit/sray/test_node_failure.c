/* What is kept of a node's failures, in orders that real processes meet too seldom to test. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "server/cluster.h"

static struct cluster cluster;
static struct node node;

static void begin_in(enum node_state state)
{
    timer_stop(&node.timer);
    free(node.failure.text);
    cluster = (struct cluster){.own = {.cluster = &cluster, .alive = 1}};
    cluster.count[state] = 1;
    node = (struct node){.cluster = &cluster, .party = &cluster.own, .state = state};
}

static void fail_with(const char *text, struct failure failure)
{
    failure.text = copy(text);
    node_fail(&node, failure);
}

static void test_a_report_that_crossed_the_order_to_halt_does_not_fail_the_next_start(void **state)
{
    (void)state;
    begin_in(NODE_HALTING);
    fail_with("raylet exited", (struct failure){.is_of_old_start = true});
    assert_int_equal(node.state, NODE_HALTING);
    assert_null(node.failure.text);
}

static void test_a_halt_mends_neither_an_exposed_token_nor_a_lost_node(void **state)
{
    static const struct failure failures[] = {
        {.is_of_old_start = true, .has_exposed_token = true},
        {.is_of_old_start = true, .is_for_good = true},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(failures); i++) {
        begin_in(NODE_HALTING);
        fail_with("grave", failures[i]);
        assert_int_equal(node.state, NODE_FAILING);
        assert_string_equal(node.failure.text, "grave");
    }
}

static void test_the_first_account_is_the_cause_and_later_ones_only_make_it_graver(void **state)
{
    (void)state;
    begin_in(NODE_RUNNING);
    fail_with("first", (struct failure){.has_exposed_token = true});
    fail_with("second", (struct failure){.is_for_good = true, .is_by_slurm = true});
    fail_with("third", (struct failure){0});
    assert_string_equal(node.failure.text, "first");
    assert_true(node.failure.was_running);
    assert_true(node.failure.has_exposed_token);
    assert_true(node.failure.is_for_good);
    assert_true(node.failure.is_by_slurm);
}

static void test_a_node_that_was_told_to_stop_cannot_fail(void **state)
{
    (void)state;
    begin_in(NODE_STOPPING);
    fail_with("killed", (struct failure){.is_for_good = true});
    assert_int_equal(node.state, NODE_STOPPING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_report_that_crossed_the_order_to_halt_does_not_fail_the_next_start),
        cmocka_unit_test(test_a_halt_mends_neither_an_exposed_token_nor_a_lost_node),
        cmocka_unit_test(test_the_first_account_is_the_cause_and_later_ones_only_make_it_graver),
        cmocka_unit_test(test_a_node_that_was_told_to_stop_cannot_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
