/* A port serves only callers who know its secret, and others cannot keep them out. */
#include "hardware_tables.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check/connection.h"
#include "check/wire.h"
#include "util/io.h"
#include "util/loop.h"

static void echo_once(void *served, int fd, const void *greeting)
{
    char byte;

    (void)greeting;
    assert_true(connection_accept(fd) && wire_receive(fd, &byte, 1) && wire_send(fd, &byte, 1));
    ++*(int *)served;
    close_fd(&fd);
}

static int call(const struct secret_listener *listener, const char *key)
{
    json_auto_t *peer = parse("{'address':'127.0.0.1'}");

    put_number(peer, "port", listener->port);
    put_text(peer, "key", key);

    int fd = connection_open("127.0.0.1", peer);
    assert_true(fd >= 0 && wire_send(fd, "x", 1));
    return fd;
}

/* Runs the loop until the caller is answered or cut off, and closes it. */
static bool is_answered(int fd)
{
    char byte;
    ssize_t got;

    while ((got = recv(fd, &byte, 1, MSG_DONTWAIT)) < 0 && errno == EAGAIN) {
        struct epoll_event event;

        event_loop_dispatch(&event, event_loop_wait(default_loop(), &event, 1, 10));
    }
    close_fd(&fd);
    return got > 0;
}

static void test_only_the_secret_gets_in(void **state)
{
    int served = 0, silent[MAX_PENDING_CALLERS + 1];
    struct secret_listener listener = {.callback = echo_once, .context = &served};

    (void)state;
    assert_true(connection_listen(&listener));
    for (size_t i = 0; i < LENGTH(silent); i++)
        silent[i] = call(&listener, "half a key");
    assert_false(is_answered(silent[0]));

    AUTO_FREE char *almost = copy(listener.secret);
    almost[SECRET_SIZE - 1] ^= 1;
    assert_false(is_answered(call(&listener, almost)));
    assert_true(is_answered(call(&listener, listener.secret)));
    assert_int_equal(served, 1);

    secret_listener_close(&listener);
    for (size_t i = 1; i < LENGTH(silent); i++)
        assert_false(is_answered(silent[i]));
}

static void test_with_no_descriptors_a_caller_is_refused_or_waits(void **state)
{
    int served = 0;
    struct secret_listener listener = {.callback = echo_once, .context = &served};
    struct rlimit usual;

    (void)state;
    assert_true(connection_listen(&listener));
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    for (int has_spare = 1; has_spare >= 0; has_spare--) {
        int fd = call(&listener, listener.secret);

        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){fd + 1, usual.rlim_max}), 0);
        loop_step();
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
        assert_int_equal(listener.listener.watch.events, has_spare ? EPOLLIN : 0);
        assert_int_equal(is_answered(fd), !has_spare);
        close_fd(&listener.listener.spare);
    }
    secret_listener_close(&listener);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_secret_gets_in),
        cmocka_unit_test(test_with_no_descriptors_a_caller_is_refused_or_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
