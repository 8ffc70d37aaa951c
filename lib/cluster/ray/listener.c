#include "cluster/ray/listener.h"

#include "cluster/sched/peer.h"
#include "util/io.h"
#include "util/random.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

struct greeting {
    struct frame_header header;
    struct hello hello;
};

/* Sends without delay, and notices within half a minute that the other end has vanished. */
static bool tune(int fd)
{
    return set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
           set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 4) == 0;
}

static void on_greeting(void *context, int fd, const void *bytes)
{
    const struct worker_listener *listener = context;
    struct lease *lease = NULL;
    struct greeting greeting;

    memcpy(&greeting, bytes, sizeof greeting);
    if (greeting.header.kind == FRAME_HELLO && greeting.header.body_size == sizeof greeting.hello &&
        !greeting.header.payload_size)
        lease = lease_find(listener->driver, greeting.hello.lease);
    if (!lease || !lease->expected || !tune(fd) ||
        send(fd, listener->driver_secret, SECRET_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL) != SECRET_SIZE)
        close_fd(&fd);
    else if (peer_open(lease, fd, greeting.hello.node))
        lease_fail(lease, cluster_last_error());
}

int worker_listener_open(struct driver *driver, struct worker_listener *listener,
                         const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *where;
    const char *port = getenv("CLUSTER_PORT");

    listener->driver = driver;
    listener->tcp = (struct secret_listener){
        .greeting_size = sizeof(struct greeting), .callback = on_greeting, .context = listener};
    if (random_text(listener->driver_secret, SECRET_SIZE) < 0)
        return fail_system("make a secret");
    if (!port || !*port)
        port = "0";
    if (strtoul(port, NULL, 10) > UINT16_MAX || getaddrinfo(address, port, &hints, &where))
        return fail(CLUSTER_EINVAL, "cannot listen at %s, port %s; check CLUSTER_PORT", address,
                    port);

    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error = 0;
    if (fd >= 0 && listen_at(fd, where->ai_addr, where->ai_addrlen) < 0)
        close_fd(&fd);
    if (fd < 0 || secret_listener_open(&listener->tcp, &driver->transport.loop, fd) < 0)
        error = fail_system("listen for workers");
    freeaddrinfo(where);
    return error;
}
