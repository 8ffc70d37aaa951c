/* What fits a cluster that grows and shrinks, and which queues are worth more nodes. */
#include "cluster/ray/bridge.h"

#undef fail /* cmocka has its own */
#include "suite.h"

#include <string.h>

static const struct node head = {"n1", {1, {{"CPU", 2L * UNITS}}}};

static struct outlook read_outlook(const char *text)
{
    struct outlook outlook = {0};

    assert_ok(outlook_from_json(text, strlen(text), &outlook));
    return outlook;
}

static struct outlook growing_cluster(void)
{
    return read_outlook("{\"groups\": {\"0\": {\"CPU\": 2},"
                        "              \"1\": {\"CPU\": 4},"
                        "              \"2\": {\"CPU\": 1, \"GPU\": 2},"
                        "              \"3\": {\"licence\": 1},"
                        "              \"4\": {\"disk\": 1}},"
                        " \"sizes\": [[1, 1], [0, 3], [1, 2], [1, 1], [0, -1]],"
                        " \"draining\": {\"n9\": {\"tape\": 1}}, \"ending\": false}");
}

static struct shape shape_of(const char *node, const char *resource, double amount)
{
    struct shape shape = {0};

    memcpy(shape.node, node, strlen(node));
    assert_ok(resources_set(&shape.needs, resource, amount));
    return shape;
}

static void slots_include_the_nodes_that_may_come(void **state)
{
    static const struct {
        const char *node, *resource;
        double amount;
        size_t now, at_most;
    } cases[] = {
        {"", "CPU", 1, 2, 16},       /* every group at its largest */
        {"", "CPU", 1, 20, 20},      /* more has joined than the autoscaler knows of */
        {"", "CPU", 3, 0, 3},        /* only a node to be added is large enough */
        {"", "CPU", 5, 0, 0},        /* none is */
        {"", "GPU", 1, 0, 4},        /* a group's least have yet to come */
        {"", "licence", 1, 0, 0},    /* a fixed node that has gone does not come back */
        {"", "disk", 1, 0, 1 << 16}, /* a group with no limit */
        {"", "CPU", 0, 3, 3},        /* it needs nothing */
        {"n1", "CPU", 1, 2, 2},      /* it is pinned */
        {"1", "CPU", 1, 0, 0},       /* a group is not a node */
    };
    struct outlook outlook = growing_cluster();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct shape shape = shape_of(cases[i].node, cases[i].resource, cases[i].amount);

        assert_int_equal(outlook_slots(&outlook, &shape, cases[i].now), cases[i].at_most);
        assert_int_equal(outlook_slots(&(struct outlook){0}, &shape, cases[i].now), cases[i].now);
    }
    outlook_free(&outlook);
}

static void a_refusal_gives_the_cause(void **state)
{
    static const struct {
        const char *node, *resource;
        double amount;
        const char *message;
    } cases[] = {
        {"", "CPU", 5, "needs 5 CPU, but the largest node has 4"},
        {"n1", "CPU", 3, "needs 3 CPU, but n1 has 2"},
        {"", "licence", 1, "needs 1 licence, but the largest node has 0"},
        {"", "tape", 1, "n9 is leaving the cluster"},
        {"n8", "CPU", 1, "no living node is named 'n8'"},
    };
    struct outlook outlook = growing_cluster();

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct shape shape = shape_of(cases[i].node, cases[i].resource, cases[i].amount);

        assert_code(outlook_refuse(&outlook, &shape, &head, 1), CLUSTER_ERESOURCES,
                    cases[i].message);
    }
    outlook_free(&outlook);
}

static void a_bad_outlook_leaves_the_old_one(void **state)
{
    static const char *const texts[] = {"", "[]", "{\"groups\": {\"0\": {}}}"};
    struct outlook outlook = growing_cluster();

    (void)state;
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_code(outlook_from_json(texts[i], strlen(texts[i]), &outlook), CLUSTER_ECLUSTER,
                    "cannot be read");
    assert_true(outlook_is_draining(&outlook, "n9"));
    assert_false(outlook_is_draining(&outlook, "n1"));
    outlook_free(&outlook);
}

static void only_a_lasting_backlog_wants_nodes(void **state)
{
    static const struct {
        size_t queued, workers, finished;
        int64_t mean_ns;
    } samples[] = {
        ['.'] = {0, 2, 5, NS_PER_SECOND},    /* nothing waits */
        ['s'] = {100, 0, 0, 0},              /* the workers are starting */
        ['l'] = {100, 2, 0, 0},              /* no task has finished yet */
        ['m'] = {10, 2, 250, 4 * NS_PER_MS}, /* a map keeps a few batches queued */
        ['t'] = {1000000, 2, 200000, 1000},  /* tiny tasks, for a few seconds */
        ['T'] = {50000000, 2, 200000, 1000}, /* and for minutes */
        ['L'] = {100, 2, 0, 1000},           /* long tasks after tiny ones */
    };
    static const char *const cases[][2] = {
        {"lllll", "---++"},       {"sssssllll", "--------+"},     {"mmmm", "---+"},
        {"tttttttt", "--------"}, {"TTTTtttt", "---++++-"},       {"ttLLLL", "-----+"},
        {"ll..ll..", "--------"}, {"mmmm.ms....", "---+++++++-"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct backlog backlog = {0};
        char wants[16] = "";

        for (size_t n = 0; cases[i][0][n]; n++) {
            size_t kind = (unsigned char)cases[i][0][n];

            backlog.finished = samples[kind].finished;
            backlog_sample(&backlog, samples[kind].queued, samples[kind].workers,
                           samples[kind].mean_ns);
            wants[n] = backlog.wants_nodes ? '+' : '-';
        }
        assert_string_equal(wants, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_include_the_nodes_that_may_come),
        cmocka_unit_test(a_refusal_gives_the_cause),
        cmocka_unit_test(a_bad_outlook_leaves_the_old_one),
        cmocka_unit_test(only_a_lasting_backlog_wants_nodes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
