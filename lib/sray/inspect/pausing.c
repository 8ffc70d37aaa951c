#include "inspect/pausing.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/files.h"
#include "util/io.h"

/* These are newer than some C libraries, and have one number on all architectures. */
enum {
    CALL_IO_URING_ENTER = 426,
    CALL_PIDFD_OPEN = 434,
    CALL_PIDFD_GETFD = 438,
    CALL_EPOLL_PWAIT2 = 441,
};

static const long waits_for_events[] = {
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
#endif
    SYS_epoll_pwait, CALL_EPOLL_PWAIT2, SYS_rt_sigtimedwait, SYS_semop,
    SYS_semtimedop,  SYS_io_getevents,  SYS_io_pgetevents,   CALL_IO_URING_ENTER};

static const long takes_a_socket[] = {
    SYS_read,    SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_accept,   SYS_accept4,
    SYS_connect, SYS_write, SYS_writev,   SYS_sendto,  SYS_sendmsg,  SYS_sendmmsg, SYS_sendfile};

static bool is_among(long call, const long *calls, size_t count)
{
    while (count > 0 && calls[count - 1] != call)
        count--;
    return count > 0;
}

static bool lacks_timeout(int socket, int option)
{
    struct timeval limit;

    return getsockopt(socket, SOL_SOCKET, option, &limit, &(socklen_t){sizeof(limit)}) == 0 &&
           limit.tv_sec == 0 && limit.tv_usec == 0;
}

/* Before Linux 5.6, any socket may. */
static bool may_time_out(pid_t pid, int fd)
{
    AUTO_FREE char *path = format("/proc/%d/fd/%d", pid, fd), *file = path_read_link(path);

    if (!file || !starts_with(file, "socket:"))
        return false;

    int process = (int)syscall(CALL_PIDFD_OPEN, pid, 0);
    int socket = (int)syscall(CALL_PIDFD_GETFD, process, fd, 0);
    bool is_safe = lacks_timeout(socket, SO_RCVTIMEO) && lacks_timeout(socket, SO_SNDTIMEO);

    close_fd(&socket);
    close_fd(&process);
    return !is_safe;
}

const char *pausing_objection(pid_t pid, pid_t thread)
{
    AUTO_FREE char *status = format("/proc/%d/status", thread),
                   *path = format("/proc/%d/syscall", thread);
    AUTO_FREE char *state = read_field(status, "State:"), *line = read_field(path, "");
    char *arguments = line;
    long call = line ? strtol(line, &arguments, 10) : -1;

    if (state && state[0] == 'D')
        return "(waits in the kernel, as for a disk or a file server)";
    if (arguments == line) /* it is running */
        return NULL;
    if (is_among(call, waits_for_events, LENGTH(waits_for_events)))
        return "(waits for an event, in a call that tracing would interrupt)";
    if (is_among(call, takes_a_socket, LENGTH(takes_a_socket)) &&
        may_time_out(pid, (int)strtol(arguments, NULL, 16)))
        return "(waits on a socket, in a call that tracing would interrupt)";
    return NULL;
}
