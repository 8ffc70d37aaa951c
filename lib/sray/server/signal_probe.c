#include "server/signal_probe.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/io.h"
#include "util/message.h"

static _Noreturn void testify(int line)
{
    sigset_t signals;
    unsigned char number;

    if (sigfillset(&signals) < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || dup2(line, 0) < 0)
        _exit(1);
    close_from(1);
    while (read(0, &number, 1) == 1 && sigemptyset(&signals) == 0 &&
           sigaddset(&signals, number) == 0) {
        bool saw = sigtimedwait(&signals, NULL, &(struct timespec){0}) == number;

        if (write_all(0, &saw, 1) < 0)
            break;
    }
    _exit(0);
}

int signal_probe_start(void)
{
    struct timeval patience = {.tv_sec = 2}; /* someone may have stopped it */
    int ends[2];
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        (pid = fork()) < 0)
        die("cannot start a process: %s", strerror(errno));
    if (pid == 0)
        testify(ends[1]);
    close_fd(&ends[1]);
    return ends[0];
}

bool signal_probe_saw(int line, int signal)
{
    unsigned char number = (unsigned char)signal, saw = 0;

    return send(line, &number, 1, MSG_NOSIGNAL) == 1 && read(line, &saw, 1) == 1 && saw;
}
