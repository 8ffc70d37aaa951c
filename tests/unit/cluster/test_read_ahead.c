/* Which results come to the driver unasked. Those are the ones that outlive a killed store. */
#include "suite.h"
#include "util/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    COUNT = 48
};

static cluster_future_t *tiles[COUNT], *other;

static int fill(cluster_task_t *task, const void *arg, size_t size)
{
    char *bytes = cluster_result_buffer(task, MIB);

    (void)size;
    if (bytes)
        memset(bytes, (int)*(const long *)arg, MIB);
    return 0;
}

static cluster_future_t *finished(const char *name, long value)
{
    cluster_future_t *future = submit_long(name, value, NULL);

    assert_ok(cluster_wait(&future, 1, 1, PATIENCE, NULL));
    return future;
}

static int make_tiles(void **state)
{
    int error = suite_start(state);

    other = finished("other", 0);
    for (long i = 0; i < COUNT; i++)
        tiles[i] = finished("tile", i);
    return error;
}

static int release_tiles(void **state)
{
    cluster_release(other);
    for (long i = 0; i < COUNT; i++)
        cluster_release(tiles[i]);
    return suite_stop(state);
}

static void release_tile(long index)
{
    cluster_release(tiles[index]);
    tiles[index] = NULL;
}

static bool can_read(long index)
{
    const void *data;
    int error = cluster_get(tiles[index], &data, NULL);

    assert_int_equal(error, error ? CLUSTER_ECRASHED : 0);
    if (!error)
        assert_int_equal(((const char *)data)[MIB - 1], index);
    return !error;
}

static void read_tiles(long from, long to)
{
    for (long i = from; i < to; i++)
        assert_true(can_read(i));
}

static pid_t store_pid(void)
{
    size_t count;
    struct process_stat *all = procfs_own_stats(&count);
    pid_t store = 0;

    for (size_t i = 0; i < count; i++) {
        if (all[i].parent == getpid() && strcmp(all[i].name, "cluster-store") == 0)
            store = all[i].pid;
    }
    free(all);
    assert_true(store > 0);
    return store;
}

/* The store answers in order, so once `other` is here, so is all that was read ahead. */
static void assert_read_ahead(long from, long to)
{
    const void *data;

    assert_ok(cluster_get(other, &data, NULL));
    assert_int_equal(kill(store_pid(), SIGKILL), 0);
    for (long i = COUNT - 1; i >= from; i--) {
        if (tiles[i])
            assert_int_equal(can_read(i), i < to);
    }
}

static void one_read_is_no_loop(void **state)
{
    (void)state;
    read_tiles(0, 1);
    assert_read_ahead(1, 1);
}

static void half_as_much_as_has_been_read_comes_ahead(void **state)
{
    (void)state;
    read_tiles(0, 6);
    assert_read_ahead(6, 9);
}

static void at_most_8_mib_come_ahead(void **state)
{
    (void)state;
    read_tiles(0, 30);
    assert_read_ahead(30, 38);
}

static void it_stops_when_a_result_is_released_unread(void **state)
{
    (void)state;
    read_tiles(0, 6);
    release_tile(COUNT - 1);
    read_tiles(6, 9);
    assert_read_ahead(9, 10);
}

static void an_input_of_a_task_stays_in_the_store(void **state)
{
    struct mark latch = mark_new();
    cluster_future_t *user = submit("hold", &latch, sizeof latch, with_input(tiles[7]));

    (void)state;
    mark_await(&latch, 1);
    read_tiles(0, 6);
    mark_open(&latch);
    assert_int_equal(take_long(user), 1);
    read_tiles(6, 7);
    assert_read_ahead(8, 11);
    assert_false(can_read(7));
}

#define with_tiles(test) cmocka_unit_test_setup_teardown(test, make_tiles, release_tiles)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_tiles(one_read_is_no_loop),
        with_tiles(half_as_much_as_has_been_read_comes_ahead),
        with_tiles(at_most_8_mib_come_ahead),
        with_tiles(it_stops_when_a_result_is_released_unread),
        with_tiles(an_input_of_a_task_stays_in_the_store),
    };

    if (cluster_register("tile", fill, NULL) || cluster_register("other", fill, NULL))
        return 1;
    suite_register();
    cluster_serve();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
