#include "util/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/files.h"
#include "util/io.h"
#include "util/limits.h"
#include "util/message.h"
#include "util/parse.h"

enum {
    OUTPUT_LIMIT = 64 << 20,
    SLOW_AFTER_MS = 4000
};

static struct rlimit inherited_descriptor_limit;

void process_raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (inherited_descriptor_limit.rlim_cur || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        inherited_descriptor_limit = limit;
}

static int redirect(int from, int to)
{
    if (from == FD_INHERIT)
        return 0;
    if (from == FD_NULL && (from = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return -1;
    return dup2(from, to);
}

static bool detach(void)
{
    return setsid() >= 0 && signal(SIGUSR1, SIG_IGN) != SIG_ERR &&
           signal(SIGUSR2, SIG_IGN) != SIG_ERR;
}

void process_become(const struct launch *launch)
{
    static char *empty[] = {NULL};
    sigset_t none;

    if (launch->detached && !detach())
        return;
    if (redirect(launch->input, STDIN_FILENO) < 0 || redirect(launch->output, STDOUT_FILENO) < 0 ||
        redirect(launch->errors, STDERR_FILENO) < 0)
        return;
    if (launch->directory && chdir(launch->directory) < 0)
        return;
    if (launch->limits && limits_adopt(launch->limits) < 0)
        return;
    if (launch->many_descriptors)
        process_raise_descriptor_limit();
    else if (inherited_descriptor_limit.rlim_cur &&
             setrlimit(RLIMIT_NOFILE, &inherited_descriptor_limit) < 0)
        return;
    if (sigemptyset(&none) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return;
    if (launch->env)
        environ = launch->env->items ? launch->env->items : empty;
    execvp(launch->argv[0], launch->argv);
}

pid_t process_start(const struct launch *launch)
{
    int report[2], error = 0;

    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        process_become(launch);
        error = errno;
        _exit(write_all(report[1], &error, sizeof(error)) < 0 ? 126 : 127);
    }
    close_fd(&report[1]);
    if (pid > 0 && read(report[0], &error, sizeof(error)) == sizeof(error)) {
        process_wait(pid);
        pid = -1;
        errno = error;
    }
    close_fd(&report[0]);
    return pid;
}

int process_failure_status(int error)
{
    return error == ENOENT ? 127 : 126;
}

int process_wait(pid_t pid)
{
    int status;

    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            die("cannot wait for process %d: %s", pid, strerror(errno));
    }
    return status;
}

char *process_output(char *const *argv, const struct strv *env, const char *if_slow,
                     bool *succeeded)
{
    int ends[2];

    *succeeded = false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return format("cannot run %s: %s", argv[0], strerror(errno));
    pid_t pid = process_start(&(struct launch){
        .argv = argv, .env = env, .input = FD_NULL, .output = ends[1], .errors = ends[1]});
    close_fd(&ends[1]);
    if (if_slow && poll(&(struct pollfd){ends[0], .events = POLLIN}, 1, SLOW_AFTER_MS) == 0)
        say("%s", if_slow);

    char *output = pid < 0 ? NULL : read_all(ends[0], OUTPUT_LIMIT, NULL);
    bool complete = output != NULL;
    if (!complete)
        output = format("cannot run %s: %s", argv[0], strerror(errno));
    close_fd(&ends[0]);
    *succeeded = pid > 0 && process_wait(pid) == 0 && complete;

    for (size_t end = strlen(output); end > 0 && output[end - 1] == '\n'; end--)
        output[end - 1] = '\0';
    return output;
}

char *process_describe(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        return format("was killed by signal %d (%s)", WTERMSIG(wait_status),
                      strsignal(WTERMSIG(wait_status)));
    }
    return format("exited with status %d", WEXITSTATUS(wait_status));
}

void process_exit_like(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));

    /* Whichever of these fails, the shell's form of the status is the fallback. Our own core
     * would overwrite the child's. */
    int number = WTERMSIG(wait_status);
    sigset_t only;
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)signal(number, SIG_DFL);
    if (sigemptyset(&only) == 0 && sigaddset(&only, number) == 0 && raise(number) == 0)
        (void)sigprocmask(SIG_UNBLOCK, &only, NULL);
    exit(128 + number);
}

static char *program_at(const char *path, const char *directory)
{
    char *whole = path[0] == '/' || !directory ? copy(path) : format("%s/%s", directory, path);

    if (is_plain_file(whole) && access(whole, X_OK) == 0)
        return whole;
    free(whole);
    return NULL;
}

char *process_find(const char *name, const char *search_path, const char *directory)
{
    if (strchr(name, '/'))
        return program_at(name, directory);

    AUTO_STRV struct strv folders = strv_split(search_path ? search_path : "/usr/bin:/bin", ":");
    char *found = NULL;
    for (size_t i = 0; i < folders.count && !found; i++) {
        AUTO_FREE char *path = format("%s/%s", folders.items[i], name);

        found = program_at(path, directory);
    }
    return found;
}

bool is_shell(const char *program)
{
    return list_has("sh,bash,dash,zsh,ksh,csh,tcsh,fish", path_leaf(program));
}

const char *process_self(void)
{
    static char *path;

    if (!path && !(path = realpath("/proc/self/exe", NULL)))
        die("cannot find sray's own path: %s", strerror(errno));
    return path;
}
