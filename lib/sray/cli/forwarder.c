#include "cli/forwarder.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/env.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

static char *own_socket, *own_folder;

static void remove_socket(void)
{
    if (own_socket)
        (void)unlink(own_socket); /* the user may have removed it */
    if (own_folder)
        (void)rmdir(own_folder);
}

static char *path_in_new_folder(void)
{
    char *folder = copy("/tmp/sray-forward.XXXXXX");

    if (!mkdtemp(folder))
        die("cannot make a folder in /tmp: %s; name a socket of your own", strerror(errno));
    own_folder = folder;
    return format("%s/socket", folder);
}

/* One that was killed leaves its socket behind. */
static bool is_abandoned(const char *path)
{
    struct stat status;
    int fd = socket_connect(path, NULL);
    bool is_dead = fd < 0 && errno == ECONNREFUSED;

    close_fd(&fd);
    return is_dead && lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_uid == getuid();
}

static int listen_privately(const char *path)
{
    size_t most = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;

    if (strlen(path) > most || strchr(path, ':'))
        die_usage(
            "%s cannot be a socket for ssh; choose a path of at most %zu bytes, with no colon",
            path, most);
    if (is_below_planted(path))
        die_usage("another user made %s or a folder above it; choose another path", path);
    if (is_abandoned(path))
        (void)unlink(path); /* or listening fails */

    mode_t before = umask(S_IXUSR | S_IRWXG | S_IRWXO);
    int fd = socket_listen(path);
    umask(before);
    if (fd < 0) {
        die_usage("cannot listen on %s: %s; choose another path", path,
                  errno == EADDRINUSE ? "it exists already" : strerror(errno));
    }
    own_socket = copy(path);
    return fd;
}

/* A browser tries many times, so each problem is told once in a row. */
static void on_outcome(void *context, const struct message *failure)
{
    struct forwarder *forwarder = context;
    const char *problem = failure ? failure->failed.text : NULL, *last = forwarder->last_problem;

    if (problem && (!last || strcmp(problem, last) != 0))
        say("%s", problem);
    replace_text(&forwarder->last_problem, problem);
}

static void on_connection(void *context, int fd)
{
    struct forwarder *forwarder = context;

    if (socket_peer_is_owner(fd))
        tunnel_open(&forwarder->target->supervisor, &forwarder->request, fd, on_outcome, forwarder);
    else
        close_fd(&fd);
}

/* As under nohup. A signal that is caught through a descriptor comes even if it is ignored. */
static bool is_ignored(int number)
{
    struct sigaction action;

    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void on_signal(void *forwarder, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;

    if (number == SIGINT || number == SIGTERM || number == SIGQUIT ||
        (number == SIGHUP && !is_ignored(number)))
        ((struct forwarder *)forwarder)->ending_signal = number;
}

/* A supervisor that ends closes or resets the connection. Any other error is the network's. */
static void on_cluster_gone(void *context, struct channel *channel, const char *reason)
{
    struct forwarder *forwarder = context;

    (void)reason;
    forwarder->is_cluster_gone = true;
    forwarder->network_error = channel_error(channel) == ECONNRESET ? 0 : channel_error(channel);
}

void forwarder_open(struct forwarder *forwarder, const char *path)
{
    static const struct channel_handler handler = {channel_ignore_message, on_cluster_gone};

    if (atexit(remove_socket) != 0)
        die("out of memory");
    process_raise_descriptor_limit();
    loop_catch_signals(on_signal, forwarder);
    channel_set_handler(forwarder->target->channel, &handler, forwarder);
    forwarder->path = path ? path_absolute(path) : path_in_new_folder();
    listener_start(&forwarder->listener, listen_privately(forwarder->path), on_connection,
                   forwarder);
}

struct trial {
    bool is_over;
    char *problem;
};

static void on_tried(void *trial, const struct message *failure)
{
    if (failure && failure->failed.for_good)
        die_usage("%s", failure->failed.text);
    *(struct trial *)trial = (struct trial){true, failure ? copy(failure->failed.text) : NULL};
}

char *forwarder_try(struct forwarder *forwarder)
{
    static struct trial trial;

    trial = (struct trial){0};
    tunnel_open(&forwarder->target->supervisor, &forwarder->request, -1, on_tried, &trial);
    while (!trial.is_over && !forwarder->ending_signal)
        loop_step();
    return trial.is_over ? trial.problem : copy("it was interrupted");
}

static char *own_destination(const char *host)
{
    char own[HOST_NAME_MAX + 1] = "LOGIN-NODE";

    (void)gethostname(own, sizeof(own) - 1); /* or the placeholder stays */
    return format("%s@%s", user_name(), host ? host : own);
}

char *login_destination(void)
{
    return own_destination(getenv_or("SLURM_SUBMIT_HOST", NULL));
}

void forwarder_print_way_in(const struct forwarder *forwarder, const char *page)
{
    AUTO_FREE char *ends = format("%d:%s", forwarder->browser_port, forwarder->path);
    AUTO_FREE char *here = own_destination(NULL), *login = login_destination();
    AUTO_STRV struct strv words = strv_split("ssh -N -L", " ");

    strv_add(&words, ends);
    if (getenv("SLURMD_NODENAME") && strcmp(here, login) != 0) { /* this is a compute node */
        strv_add(&words, "-J");
        strv_add(&words, login);
    }
    strv_add(&words, here);

    AUTO_FREE char *line = shell_line(&words);
    print("The socket %s leads there, and only you can open it.\n\n"
          "From your own computer:\n    %s\nand open http://localhost:%d%s\n",
          forwarder->path, line, forwarder->browser_port, page);
}

int forwarder_report_end(const struct forwarder *forwarder)
{
    if (forwarder->network_error) {
        say("lost the connection to the cluster: %s; if its job still runs, run this command again",
            strerror(forwarder->network_error));
        return EXIT_CLUSTER_FAILED;
    }
    if (forwarder->is_cluster_gone)
        say("the cluster has ended");
    return EXIT_SUCCESS;
}

int forwarder_serve(struct forwarder *forwarder)
{
    while (!forwarder->ending_signal && !forwarder->is_cluster_gone)
        loop_step();
    return forwarder_report_end(forwarder);
}
