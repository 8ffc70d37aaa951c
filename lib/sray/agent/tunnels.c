/* The node's end of `sray forward`: connects to a server here, if it is the owner's. Whatever comes
 * through may hold a token, and anyone can take the port of a server that has ended. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/container_entry.h"
#include "agent/state.h"
#include "util/clock.h"
#include "util/process.h"
#include "util/socket.h"
#include "util/tcp_table.h"

enum {
    TRUST_MS = 1000, /* in a port's owner, since the kernel's table is slow to read */
    BUSY_PAUSE_MS = 20,
    BUSY_TRIES = 1000,
};

struct attempt {
    struct agent *agent;
    int64_t tunnel;
    char *name, *address;
    int port, tries; /* the port is 0 for a Unix socket */
    struct timer pause;
    struct watch connecting;
};

static void end_attempt(struct attempt *attempt, char *problem)
{
    if (problem) {
        link_send(attempt->agent->link,
                  &(struct message){MESSAGE_NO_SERVER, .no_server = {attempt->tunnel, problem}});
    }
    watch_close(&attempt->connecting);
    free(problem);
    free(attempt->name);
    free(attempt->address);
    free(attempt);
}

static char *describe_failure(const struct attempt *attempt, int error)
{
    if (error == ECONNREFUSED && attempt->address && attempt->port &&
        tcp_port_is_ours(attempt->port))
        return format("%s takes only IPv6; have the server listen on 127.0.0.1", attempt->name);
    if (error == ENOENT || error == ECONNREFUSED)
        return format("nothing listens on %s", attempt->name);
    if (error == EPERM)
        return format("%s is another user's, so nothing is sent there", attempt->name);
    if (error == EINVAL)
        return format("%s is too long a path for a socket", attempt->name);
    return format("cannot connect to %s: %s", attempt->name, strerror(error));
}

static void on_outcome(void *attempt, const struct message *failure)
{
    end_attempt(attempt, failure ? copy(failure->failed.text) : NULL);
}

static void on_connected(void *context)
{
    struct attempt *attempt = context;
    int fd = attempt->connecting.fd, error = socket_error(fd);

    if (!error && attempt->address[0] == '/' && !socket_peer_is_owner(fd))
        error = EPERM;
    if (error) {
        end_attempt(attempt, describe_failure(attempt, error));
        return;
    }
    tunnel_open(&attempt->agent->supervisor,
                &(struct message){MESSAGE_CONNECTED, .connected.tunnel = attempt->tunnel},
                event_loop_unwatch(default_loop(), &attempt->connecting), on_outcome, attempt);
}

/* A Unix socket whose queue is full refuses at once, where TCP would wait. */
static void try_connecting(void *context)
{
    struct attempt *attempt = context;
    int fd = socket_connect(attempt->address, NULL);

    if (fd >= 0)
        watch_start(&attempt->connecting, fd, EPOLLOUT, on_connected, attempt);
    else if (errno == EAGAIN && ++attempt->tries < BUSY_TRIES)
        timer_start(&attempt->pause, BUSY_PAUSE_MS, try_connecting, attempt);
    else
        end_attempt(attempt, describe_failure(attempt, errno));
}

/* To be freed; or NULL with errno set. */
static char *address_of_port(int port)
{
    static struct {
        int port;
        char *address;
        int64_t until;
    } known;

    if (!known.address || known.port != port || clock_ms() > known.until) {
        free(known.address);
        known.address = tcp_own_listener(port);
        known.port = port;
        known.until = clock_ms() + TRUST_MS;
    }
    return known.address ? copy(known.address) : NULL;
}

static char *address_of_socket(const struct agent *agent, const char *path)
{
    if (path[0] != '/')
        return format("%s/%s", agent->folder, path);
    return container_entry_path(starts_with(path, agent->folder) ? NULL : agent->container.entry,
                                path);
}

void tunnels_connect(struct agent *agent, const struct message *order)
{
    struct attempt *attempt = allocate(sizeof(*attempt));
    const char *path = order->connect.path;
    int port = (int)order->connect.port;

    process_raise_descriptor_limit();
    *attempt =
        (struct attempt){agent, order->connect.tunnel, .port = port,
                         .name = path ? format("the socket %s", path) : format("port %d", port)};
    if ((attempt->address = path ? address_of_socket(agent, path) : address_of_port(port)))
        try_connecting(attempt);
    else
        end_attempt(attempt, describe_failure(attempt, errno));
}
