#include "cluster/transport/spawn.h"

#include "cluster/error.h"
#include "cluster/transport/protocol.h"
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
static int add_closing_of_inherited(posix_spawn_file_actions_t *actions)
{
    DIR *open_ones = opendir("/proc/self/fd");
    int error = open_ones ? 0 : errno;

    for (const struct dirent *entry; open_ones && !error && (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd > DRIVER_FD && fcntl(fd, F_GETFD) == 0)
            error = posix_spawn_file_actions_addclose(actions, fd);
    }
    if (open_ones)
        (void)closedir(open_ones); /* it was only read */
    return error;
}

/* Returns an errno value too. */
static int start(const struct spawn *what, char **environment, int socket, pid_t *pid)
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
            !(error = add_closing_of_inherited(&actions)) &&
            !(error = posix_spawnattr_setsigmask(&attributes, &none)) &&
            !(error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK)))
            error = posix_spawnp(pid, what->program, &actions, &attributes, what->arguments,
                                 environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int spawn(const struct spawn *what, pid_t *pid, int *socket)
{
    char **environment = amended_environment(what->settings);
    int ends[2], error = 0;

    if (!environment)
        return fail_memory();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        free(environment);
        return fail_system("make a socket");
    }
    if ((errno = start(what, environment, ends[1], pid))) {
        error = fail_system("start a process");
        close_fd(&ends[0]);
    }
    close_fd(&ends[1]);
    free(environment);
    *socket = ends[0];
    return error;
}

bool reap(pid_t pid, bool wait)
{
    pid_t reaped;

    do
        reaped = waitpid(pid, NULL, wait ? 0 : WNOHANG);
    while (reaped < 0 && errno == EINTR);
    return reaped != 0;
}
