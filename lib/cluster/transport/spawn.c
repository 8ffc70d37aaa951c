#include "cluster/transport/spawn.h"

#include "cluster/transport/link.h"
#include "util/io.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t length_of(char *const *strings)
{
    size_t length = 0;

    while (strings && strings[length])
        length++;
    return length;
}

static bool is_replaced(const char *variable, char *const *settings)
{
    for (; *settings; settings++) {
        if (strncmp(variable, *settings, strcspn(*settings, "=") + 1) == 0)
            return true;
    }
    return false;
}

static char **amended_environment(char *const *settings)
{
    size_t inherited = length_of(environ), used = length_of(settings);
    char **environment = calloc(inherited + used + 1, sizeof(char *));

    if (!environment)
        return NULL;
    memcpy(environment, settings, used * sizeof(char *));
    for (size_t i = 0; i < inherited; i++) {
        if (!is_replaced(environ[i], settings))
            environment[used++] = environ[i];
    }
    return environment;
}

/* A child that held the program's pipes or locks would keep them open after the program closed
 * them. This returns an errno value, as posix_spawn does. */
static int add_closing_of_inherited(posix_spawn_file_actions_t *actions, int last_kept)
{
    DIR *open_ones = opendir("/proc/self/fd");
    int error = open_ones ? 0 : errno;

    for (const struct dirent *entry; open_ones && !error && (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > last_kept && fcntl(fd, F_GETFD) == 0)
            error = posix_spawn_file_actions_addclose(actions, fd);
    }
    if (open_ones)
        (void)closedir(open_ones); /* it was only read */
    return error;
}

/* Returns an errno value too. */
static int start(const struct spawn *what, char **environment, int socket, int requests, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    int error = posix_spawn_file_actions_init(&actions);

    if (error)
        return error;
    sigemptyset(&none);
    if ((error = posix_spawnattr_init(&attributes)) == 0) {
        if (!(error = posix_spawn_file_actions_adddup2(&actions, socket, DRIVER_FD)) &&
            !(error = posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)) &&
            !(requests >= 0 &&
              (error = posix_spawn_file_actions_adddup2(&actions, requests, HOLDER_FD))) &&
            !(error = add_closing_of_inherited(&actions, requests >= 0 ? HOLDER_FD : DRIVER_FD)) &&
            !(error = posix_spawnattr_setsigmask(&attributes, &none)) &&
            !(error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK)))
            error = posix_spawnp(pid, what->program, &actions, &attributes, what->arguments,
                                 environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int make_sockets(int type, int ends[2])
{
    return socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0 ? fail_system("make a socket") : 0;
}

/* The second pair is made last, so the child's end of it is never DRIVER_FD. */
int spawn(const struct spawn *what, pid_t *pid, int *socket)
{
    char **environment = amended_environment(what->settings);
    int ends[2] = {-1, -1}, requests[2] = {-1, -1};
    int error = environment ? make_sockets(SOCK_STREAM, ends) : fail_memory();

    if (!error && what->requests)
        error = make_sockets(SOCK_SEQPACKET, requests);
    if (!error && (errno = start(what, environment, ends[1], requests[1], pid)))
        error = fail_system("start a process");
    if (error) {
        close_fd(&ends[0]);
        close_fd(&requests[0]);
    }
    close_fd(&ends[1]);
    close_fd(&requests[1]);
    free(environment);
    *socket = ends[0];
    if (what->requests)
        *what->requests = error ? -1 : fd_move_above_select(requests[0]);
    return error;
}

/* A packet of one byte, which carries a descriptor. */
struct descriptor_packet {
    char byte;
    struct iovec part;
    struct msghdr message;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *prepare(struct descriptor_packet *packet)
{
    memset(packet, 0, sizeof *packet);
    packet->part = (struct iovec){&packet->byte, 1};
    packet->message = (struct msghdr){.msg_iov = &packet->part,
                                      .msg_iovlen = 1,
                                      .msg_control = packet->control,
                                      .msg_controllen = sizeof packet->control};
    return (void *)packet->control;
}

bool descriptor_send(int channel, int fd)
{
    struct descriptor_packet packet;
    struct cmsghdr *header = prepare(&packet);

    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(channel, &packet.message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int spawn_beside(int requests, int *socket)
{
    int ends[2], error = make_sockets(SOCK_STREAM, ends);

    if (error)
        return error;
    (void)descriptor_send(requests, ends[1]); /* else it seems to die at once */
    close_fd(&ends[1]);
    *socket = ends[0];
    return 0;
}

int descriptor_receive(int channel)
{
    struct descriptor_packet packet;
    const struct cmsghdr *header = prepare(&packet);
    int fd = -1;

    if (recvmsg(channel, &packet.message, MSG_CMSG_CLOEXEC) > 0 &&
        header->cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}

bool reap(pid_t pid, bool wait)
{
    pid_t reaped;

    do
        reaped = waitpid(pid, NULL, wait ? 0 : WNOHANG);
    while (reaped < 0 && errno == EINTR);
    return reaped != 0;
}
