/* A probe's port serves only callers who know its key, and others cannot keep them out. */
#include "hardware_tables.h"

#include <unistd.h>

#include "check/probe_listener.h"
#include "check/wire.h"

static void echo_once(void *served, int fd)
{
    char byte;

    assert_true(wire_receive(fd, &byte, 1) && wire_send(fd, &byte, 1));
    ++*(int *)served;
}

static int call(const struct probe_listener *listener, const char *key)
{
    json_auto_t *peer = parse("{'address':'127.0.0.1'}");

    put_number(peer, "port", listener->port);
    put_text(peer, "key", key);

    int fd = probe_connect("127.0.0.1", peer);
    assert_true(fd >= 0 && wire_send(fd, "x", 1));
    return fd;
}

static void test_only_the_key_gets_in(void **state)
{
    int served = 0, silent[PROBE_CALLERS + 1];
    struct probe_listener listener = {.serve = echo_once, .context = &served};
    char byte;

    (void)state;
    assert_true(probe_listener_open(&listener));
    for (size_t i = 0; i < LENGTH(silent); i++) {
        silent[i] = call(&listener, "half a key");
        loop_step();
    }

    AUTO_FREE char *almost = copy(listener.key);
    almost[PROBE_KEY_LENGTH - 1] ^= 1;
    int outsider = call(&listener, almost);
    loop_step();
    loop_step();
    assert_false(wire_receive(outsider, &byte, 1));
    assert_int_equal(served, 0);

    int owner = call(&listener, listener.key);
    loop_step();
    loop_step();
    assert_true(wire_receive(owner, &byte, 1));
    assert_int_equal(served, 1);

    for (size_t i = 0; i < LENGTH(silent); i++)
        assert_int_equal(close(silent[i]), 0);
    assert_int_equal(close(outsider) | close(owner), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_the_key_gets_in)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
