/* A monitor can finish the stream of a worker that died in the middle of sending. */
#include "suite.h"
#undef fail /* cmocka has its own */

#include "cluster/transport/outbox.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FRAMES = 1000,
    FRAME_SIZE = sizeof(struct frame_header) + sizeof(long)
};

static struct outbox *outbox;
static int drivers_end;

static void set_room(int bytes)
{
    assert_int_equal(setsockopt(DRIVER_FD, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes), 0);
}

static int fill_outbox(void **state)
{
    int ends[2];

    (void)state;
    assert_int_equal(dup2(STDERR_FILENO, DRIVER_FD), DRIVER_FD); /* so that neither end gets it */
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(dup2(ends[0], DRIVER_FD), DRIVER_FD);
    assert_int_equal(close(ends[0]), 0);
    drivers_end = ends[1];
    assert_non_null(outbox = outbox_new());
    for (long number = 0; number < FRAMES; number++)
        assert_true(outbox_post(outbox, FRAME_STALLED, &number, sizeof number, NULL));
    return 0;
}

static int arrived(void)
{
    int bytes;

    assert_int_equal(ioctl(drivers_end, FIONREAD, &bytes), 0);
    return bytes;
}

static void end_worker(pid_t worker)
{
    assert_int_equal(kill(worker, SIGKILL), 0);
    assert_int_equal(waitpid(worker, NULL, 0), worker);
}

static void assert_each_frame_comes_once(void)
{
    char frame[FRAME_SIZE];
    long last = FRAMES;

    set_room(2 * OUTBOX_SIZE);
    assert_true(outbox_take_over(outbox));
    assert_true(outbox_post(outbox, FRAME_DIED, &last, sizeof last, NULL) && outbox_flush(outbox));
    assert_int_equal(arrived(), (FRAMES + 1) * FRAME_SIZE);
    for (long number = 0; number <= last; number++) {
        assert_int_equal(recv(drivers_end, frame, sizeof frame, MSG_WAITALL), sizeof frame);
        assert_memory_equal(frame + sizeof(struct frame_header), &number, sizeof number);
    }
    assert_int_equal(close(drivers_end), 0);
}

static void it_dies_before_it_sends(void **state)
{
    (void)state;
    assert_each_frame_comes_once();
}

static void it_dies_while_it_waits_for_room(void **state)
{
    (void)state;
    set_room(1);

    pid_t worker = fork();
    if (worker == 0)
        _exit(outbox_flush(outbox));
    assert_int_equal(poll(&(struct pollfd){drivers_end, POLLIN, 0}, 1, (int)PATIENCE * 1000), 1);
    end_worker(worker);
    assert_in_range(arrived(), 1, FRAMES * FRAME_SIZE - 1);
    assert_each_frame_comes_once();
}

static void it_dies_as_the_call_returns(void **state)
{
    pid_t worker = fork();
    int status;

    (void)state;
    if (worker == 0)
        _exit(ptrace(PTRACE_TRACEME) < 0 || raise(SIGSTOP) || outbox_flush(outbox));
    while (waitpid(worker, &status, 0) == worker && WIFSTOPPED(status) && !arrived())
        assert_int_equal(ptrace(PTRACE_SYSCALL, worker, NULL, NULL), 0);
    end_worker(worker);
    assert_int_equal(outbox->used, FRAMES * FRAME_SIZE);
    assert_each_frame_comes_once();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(it_dies_before_it_sends, fill_outbox),
        cmocka_unit_test_setup(it_dies_while_it_waits_for_room, fill_outbox),
        cmocka_unit_test_setup(it_dies_as_the_call_returns, fill_outbox),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
