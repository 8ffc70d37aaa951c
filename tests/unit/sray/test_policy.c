/* From the work that waits to the jobs that each pool should have. */
#include "tables.h"

#include "core/policy.h"

#define SHAPE(cpus, gpus, megabytes)                                                               \
    {                                                                                              \
        (int64_t)((cpus)*WHOLE), (int64_t)((gpus)*WHOLE), megabytes                                \
    }
#define TASKS(count, cpus, gpus) count, SHAPE(cpus, gpus, 0), .pools = 7

static void test_cases(void **state)
{
    const struct supply pools[] = {
        {SHAPE(8, 2, 64000), 1, 0, 2, false},
        {SHAPE(16, 0, 64000), 1, 0, 2, false},
        {SHAPE(4, 0, 8000), 1, 0, 3, false},
    };
    const struct {
        struct demand demands[2];
        int64_t wanted[3];
    } cases[] = {
        {{{TASKS(1, 1, 0)}}, {0, 0, 1}},
        {{{TASKS(9, 1, 0)}}, {0, 0, 3}},
        {{{TASKS(1, 5, 0)}}, {0, 1, 0}},
        {{{TASKS(1000, 1, 0)}}, {0, 2, 3}}, /* and no GPUs for work that needs none */
        {{{TASKS(5, 0, 0.5)}}, {2, 0, 0}},
        {{{TASKS(7, 1, 0)}, {TASKS(1, 1, 1)}}, {1, 0, 0}},
        {{{TASKS(1, 17, 0)}, {TASKS(1, 1, 3)}}, {0, 0, 0}},
        {{{1, SHAPE(1, 0, 9000), .pools = 7}}, {0, 1, 0}},
        {{{1, SHAPE(1, 0, 0), .pools = 1}}, {1, 0, 0}},
        {{{TASKS(2, 1, 0), .per_node = 1}}, {0, 0, 2}},
        {{{TASKS(6, 1, 0), .per_node = 1, .is_of_group = true}}, {1, 2, 3}},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        int64_t wanted[3];

        policy_count_jobs(pools, LENGTH(pools), cases[i].demands, 2, wanted);
        if (memcmp(wanted, cases[i].wanted, sizeof(wanted)) != 0)
            fail_msg("case %zu gives %d, %d, %d", i, (int)wanted[0], (int)wanted[1],
                     (int)wanted[2]);
    }
}

static void test_a_pool_stays_within_its_bounds(void **state)
{
    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        struct supply pools[3];
        struct demand demand = {draw(1, 1000000), SHAPE(draw(0, 9), draw(0, 3), draw(0, 99)),
                                draw(0, 2), draw(0, 7), draw(0, 1)};
        int64_t wanted[3];

        for (size_t i = 0; i < LENGTH(pools); i++) {
            pools[i] = (struct supply){SHAPE(draw(1, 8), draw(0, 2), draw(1, 999)), draw(1, 3),
                                       draw(0, 2), draw(2, 9), false};
        }
        policy_count_jobs(pools, LENGTH(pools), &demand, 1, wanted);
        for (size_t i = 0; i < LENGTH(pools); i++) {
            bool fits = (demand.pools >> i & 1) && demand.needs.cpus <= pools[i].node.cpus &&
                        demand.needs.gpus <= pools[i].node.gpus &&
                        demand.needs.megabytes <= pools[i].node.megabytes;

            assert_in_range(wanted[i], pools[i].least, fits ? pools[i].most : pools[i].least);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cases),
        cmocka_unit_test(test_a_pool_stays_within_its_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
