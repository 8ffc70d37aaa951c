/* A job's id fixes a sequence of separate blocks of ports within the site's range. */
#include "tables.h"

#include "proto/ports.h"

/* A newer sray on a login node must still find the clusters that an older one started. */
static void test_the_sequence_never_changes(void **state)
{
    static const int first[] = {20000 + 32 * 157, 20000 + 32 * 263, 20000 + 32 * 88};
    struct port_sequence sequence = port_sequence(1000, NULL);

    (void)state;
    assert_int_equal(sequence.count, PORT_TRIES);
    assert_memory_equal(sequence.firsts, first, sizeof(first));
    assert_in_range(sequence.firsts[PORT_TRIES - 1], 1536, 2999);
}

static void test_any_job_in_any_range(void **state)
{
    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        int width = (int)draw(PORT_BLOCK_SIZE, draw(0, 1) ? 1000 : 60000);
        int low = (int)draw(1024, 65536 - width), blocks = width / PORT_BLOCK_SIZE;
        uint32_t job = (uint32_t)draw(0, UINT32_MAX - 1);
        AUTO_FREE char *range = format("%d-%d", low, low + width - 1);
        struct port_sequence sequence = port_sequence(job, range);

        assert_int_equal(sequence.count, blocks < PORT_TRIES ? blocks : PORT_TRIES);
        for (int i = 0; i < sequence.count; i++) {
            assert_in_range(sequence.firsts[i], low, low + width - PORT_BLOCK_SIZE);
            for (int j = 0; j < i; j++)
                assert_true(abs(sequence.firsts[i] - sequence.firsts[j]) >= PORT_BLOCK_SIZE);
        }
        if (blocks > 1)
            assert_int_not_equal(port_sequence(job + 1, range).firsts[0], sequence.firsts[0]);
    }
}

static void test_ephemeral_ports_come_last(void **state)
{
    struct port_sequence sequence = {{1000, 1001, 1100, 1101, 968, 969}, 6};
    static const int expected[] = {1101, 968, 1000, 1001, 1100, 969};

    (void)state;
    port_sequence_avoid(&sequence, 1000, 1100);
    assert_int_equal(sequence.count, LENGTH(expected));
    assert_memory_equal(sequence.firsts, expected, sizeof(expected));
}

static void test_any_job_starts_clear_of_the_ranges_that_sites_use(void **state)
{
    static const int lows[] = {32768, 10000, 9000, 3000};

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        struct port_sequence sequence = port_sequence((uint32_t)draw(0, UINT32_MAX), NULL);
        int low = DRAW_FROM(lows);

        port_sequence_avoid(&sequence, low, 65535);
        assert_int_equal(sequence.count, PORT_TRIES);
        assert_in_range(sequence.firsts[0], 1024, low - PORT_BLOCK_SIZE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_sequence_never_changes),
        cmocka_unit_test(test_any_job_in_any_range),
        cmocka_unit_test(test_ephemeral_ports_come_last),
        cmocka_unit_test(test_any_job_starts_clear_of_the_ranges_that_sites_use),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
