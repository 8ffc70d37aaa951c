/* The task behind cluster_exec(). Its argument is the program's words, each ended by a NUL. */
#include "cluster/worker/worker.h"

#include "cluster/program.h"
#include "cluster/transport/spawn.h"
#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHUNK = 64 << 10,
    STATUS_NOT_RUNNABLE = 126, /* these three are as in a shell */
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128
};

static const char heading[] = "its standard error ends with:\n";

struct child {
    pid_t pid;
    struct pollfd streams[2]; /* its stdout and stderr */
    char *output;
    size_t size, capacity;
    char *note; /* the end of its stderr, where the monitor finds it after a time-out */
};

/* Returns an errno value, as posix_spawn does. */
static int start(struct child *child, char *const *words, const int out[2], const int err[2])
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int error = posix_spawn_file_actions_init(&actions);

    if (error)
        return error;
    if ((error = posix_spawnattr_init(&attributes)) == 0) {
        /* In a group of its own, a script's `kill 0` spares the worker. */
        if (!(error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP)) &&
            !(error = posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO)) &&
            !(error = posix_spawn_file_actions_adddup2(&actions, err[1], STDERR_FILENO)))
            error = posix_spawnp(&child->pid, words[0], &actions, &attributes, words, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* If the worker is killed, the program gets SIGTERM, and must not die of SIGPIPE as it cleans up.
 */
static void deposit_streams(const struct child *child)
{
    for (size_t i = 0; i < 2; i++)
        (void)descriptor_send(this_worker.deposit[0], child->streams[i].fd); /* it only helps */
}

static void close_streams(struct child *child)
{
    for (size_t i = 0; i < 2; i++) {
        int deposited = descriptor_receive(this_worker.deposit[1]);

        close_fd(&deposited);
        close_fd(&child->streams[i].fd);
    }
}

static int launch(struct child *child, char *const *words)
{
    int out[2] = {-1, -1}, err[2] = {-1, -1};
    int error = pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0
                    ? errno
                    : start(child, words, out, err);

    close_fd(&out[1]);
    close_fd(&err[1]);
    child->streams[0] = (struct pollfd){out[0], POLLIN, 0};
    child->streams[1] = (struct pollfd){err[0], POLLIN, 0};
    deposit_streams(child);
    return error;
}

/* The message may be printed, so nothing in it may command a terminal. */
static void keep_end(char *note, const char *bytes, size_t size)
{
    size_t most = NOTE_SIZE - strlen(heading);
    char *end = note + strlen(heading);
    size_t added = size < most ? size : most, had = *note ? strlen(end) : 0;
    size_t kept = had < most - added ? had : most - added;

    memmove(end, end + had - kept, kept);
    for (size_t i = 0; i < added; i++) {
        unsigned char byte = (unsigned char)bytes[size - added + i];

        end[kept + i] =
            (char)(byte == '\r'                                                   ? '\n'
                   : (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f ? '?'
                                                                                  : byte);
    }
    end[kept + added] = '\0';
    memcpy(note, heading, sizeof heading - 1);
}

static int make_room(struct child *child)
{
    if (child->capacity - child->size >= CHUNK)
        return 0;

    int error = check_size(child->size);
    char *grown = error ? NULL : realloc(child->output, 2 * child->size + CHUNK);
    if (!grown)
        return error ? error : fail(CLUSTER_ENOMEM, "its output does not fit in memory");
    child->output = grown;
    child->capacity = 2 * child->size + CHUNK;
    return 0;
}

/* What comes on stderr passes through the unused end of the output. */
static int read_stream(struct child *child, struct pollfd *stream)
{
    int error = make_room(child);

    if (error)
        return error;

    char *bytes = child->output + child->size;
    ssize_t got = read(stream->fd, bytes, CHUNK);
    if (got < 0)
        return errno == EINTR ? 0 : fail_system("read the program's output");
    if (got == 0) {
        close_fd(&stream->fd);
    } else if (stream == child->streams) {
        child->size += (size_t)got;
    } else {
        keep_end(child->note, bytes, (size_t)got);
        (void)write_all(STDERR_FILENO, bytes, (size_t)got); /* the driver may have closed its own */
    }
    return 0;
}

static int await(struct child *child, int *status)
{
    int error = 0;

    while (!error && (child->streams[0].fd >= 0 || child->streams[1].fd >= 0)) {
        int ready = poll(child->streams, 2, -1);

        if (ready < 0 && errno != EINTR)
            error = fail_system("wait for the program");
        for (size_t i = 0; !error && ready > 0 && i < 2; i++)
            error = child->streams[i].revents ? read_stream(child, &child->streams[i]) : 0;
    }
    while (!error && waitid(P_PID, (id_t)child->pid, &(siginfo_t){0}, WEXITED | WNOWAIT) < 0)
        error = errno == EINTR ? 0 : fail_system("wait for the program");
    (void)kill(-child->pid, SIGKILL); /* what it has left in the background, if anything */
    while (waitpid(child->pid, status, 0) < 0) {
        if (errno != EINTR)
            return error ? error : fail_system("wait for the program");
    }
    return error;
}

static int judge(cluster_task_t *task, const struct child *child, const char *name, int status)
{
    const char *gap = *child->note ? "; " : "";
    int length = (int)strlen(child->note);

    if (status == 0)
        return cluster_set_result(task, child->output, child->size);
    while (length && child->note[length - 1] == '\n')
        length--;
    if (WIFSIGNALED(status))
        error_set("%.100s was killed by %s (%d)%s%.*s", name, signal_name(WTERMSIG(status)),
                  WTERMSIG(status), gap, length, child->note);
    else
        error_set("%.100s exited with status %d%s%.*s", name, WEXITSTATUS(status), gap, length,
                  child->note);
    return cluster_fail(
        task, WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status),
        cluster_last_error());
}

int exec_task(cluster_task_t *task, const void *arg, size_t size)
{
    struct child child = {.streams = {{.fd = -1}, {.fd = -1}}, .note = this_worker.report->note};
    char **words = split_words(arg, size), reason[128];
    struct sigaction own;

    /* The program may ignore SIGCHLD, or reap in a handler. Neither call can fail. */
    (void)sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &own);

    int status, error = words ? launch(&child, words) : ENOMEM;
    if (error) {
        error_set("%.200s cannot be started: %s", (const char *)arg,
                  strerror_r(error, reason, sizeof reason));
        error = cluster_fail(task, error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE,
                             cluster_last_error());
    } else if ((error = await(&child, &status))) {
        task_set_error(task, error, 0, cluster_last_error());
    } else {
        error = judge(task, &child, arg, status);
    }
    (void)sigaction(SIGCHLD, &own, NULL);
    close_streams(&child);
    free(child.output);
    free(words);
    return error;
}
