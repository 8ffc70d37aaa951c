/* A probe's port serves only callers who know its key, and others cannot keep them out. */
#include "hardware_tables.h"

#include <unistd.h>

#include "check/door.h"
#include "check/wire.h"

static void echo_once(void *served, int fd)
{
    char byte;

    assert_true(wire_receive(fd, &byte, 1) && wire_send(fd, &byte, 1));
    ++*(int *)served;
}

static int call(const struct door *door, const char *key)
{
    json_auto_t *peer = parse("{'address':'127.0.0.1'}");

    put_number(peer, "port", door->port);
    put_text(peer, "key", key);

    int fd = door_enter("127.0.0.1", peer);
    assert_true(fd >= 0 && wire_send(fd, "x", 1));
    return fd;
}

static void test_only_the_key_gets_in(void **state)
{
    int served = 0, silent[DOOR_CALLERS + 1];
    struct door door = {.serve = echo_once, .context = &served};
    char byte;

    (void)state;
    assert_true(door_open(&door));
    for (size_t i = 0; i < LENGTH(silent); i++) {
        silent[i] = call(&door, "half a key");
        loop_step();
    }

    AUTO_FREE char *almost = copy(door.key);
    almost[DOOR_KEY_LENGTH - 1] ^= 1;
    int stranger = call(&door, almost);
    loop_step();
    loop_step();
    assert_false(wire_receive(stranger, &byte, 1));
    assert_int_equal(served, 0);

    int owner = call(&door, door.key);
    loop_step();
    loop_step();
    assert_true(wire_receive(owner, &byte, 1));
    assert_int_equal(served, 1);

    for (size_t i = 0; i < LENGTH(silent); i++)
        assert_int_equal(close(silent[i]), 0);
    assert_int_equal(close(stranger) | close(owner), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_the_key_gets_in)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
