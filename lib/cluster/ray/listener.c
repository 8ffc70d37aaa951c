#include "cluster/ray/listener.h"

#include "cluster/sched/peer.h"
#include "util/io.h"
#include "util/random.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_GUESTS = 128 /* past these the oldest goes, so idle connections cannot keep workers out */
};

struct greeting {
    char secret[SECRET_SIZE];
    struct frame_header header;
    struct hello hello;
};

struct guest {
    struct watch watch;
    struct list link;
    struct worker_listener *listener;
    size_t received;
    struct greeting greeting;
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

static void admit(struct driver *driver, const struct worker_listener *listener,
                  const struct greeting *greeting, int fd)
{
    struct lease *lease = NULL;

    if (secrets_match(greeting->secret, listener->worker_secret, SECRET_SIZE) &&
        greeting->header.kind == FRAME_HELLO &&
        greeting->header.body_size == sizeof greeting->hello && !greeting->header.payload_size)
        lease = lease_find(driver, greeting->hello.lease);
    if (!lease || !lease->expected || !tune(fd) ||
        send(fd, listener->driver_secret, SECRET_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL) != SECRET_SIZE)
        close_fd(&fd);
    else if (peer_open(lease, fd, greeting->hello.node))
        lease_fail(lease, cluster_last_error());
}

/* Returns the guest's descriptor. */
static int dismiss(struct driver *driver, struct guest *guest)
{
    int fd = loop_remove(driver, &guest->watch);

    guest->listener->guest_count--;
    list_remove(&guest->link);
    free(guest);
    return fd;
}

static void on_guest_ready(struct driver *driver, struct watch *watch)
{
    struct guest *guest = container_of(watch, struct guest, watch);
    struct worker_listener *listener = guest->listener;
    ssize_t got = recv(watch->fd, (char *)&guest->greeting + guest->received,
                       sizeof guest->greeting - guest->received, MSG_DONTWAIT);

    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got > 0 && (guest->received += (size_t)got) < sizeof guest->greeting)
        return;

    struct greeting greeting = guest->greeting;
    int fd = dismiss(driver, guest);
    if (got > 0)
        admit(driver, listener, &greeting, fd);
    else
        close_fd(&fd);
}

static void evict_surplus(struct worker_listener *listener)
{
    struct list *oldest = listener->guests.next;

    /* Those that were evicted are still on the list, until the loop comes to them. */
    for (size_t count = listener->guest_count; count > MAX_GUESTS; count--, oldest = oldest->next)
        (void)shutdown(container_of(oldest, struct guest, link)->watch.fd, SHUT_RDWR);
}

/* Otherwise the connection would stay pending, and the loop would spin. */
static void turn_away(struct worker_listener *listener)
{
    close_fd(&listener->spare);
    listener->spare = accept4(listener->listener.fd, NULL, NULL, SOCK_CLOEXEC);
    close_fd(&listener->spare);
    listener->spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void on_listener_ready(struct driver *driver, struct watch *watch)
{
    struct worker_listener *listener = container_of(watch, struct worker_listener, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE)
            turn_away(listener);
        return;
    }

    struct guest *guest = malloc(sizeof *guest);
    if (guest)
        *guest = (struct guest){.watch = {fd, on_guest_ready}, .listener = listener};
    if (!guest || loop_add(driver, &guest->watch)) {
        free(guest);
        close_fd(&fd);
        return;
    }
    list_append(&listener->guests, &guest->link);
    listener->guest_count++;
    evict_surplus(listener);
}

void worker_listener_init(struct worker_listener *listener)
{
    *listener = (struct worker_listener){.listener = {-1, on_listener_ready}, .spare = -1};
    list_init(&listener->guests);
}

static int listen_on(struct worker_listener *listener, const struct addrinfo *where)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    socklen_t size = sizeof bound;
    int fd = listener->listener.fd =
        socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
        bind(fd, where->ai_addr, where->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound.any, &size) < 0)
        return fail_system("listen for workers");
    listener->port = ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    return 0;
}

int worker_listener_open(struct driver *driver, struct worker_listener *listener,
                         const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *where;
    const char *port = getenv("CLUSTER_PORT");

    if (random_text(listener->worker_secret, SECRET_SIZE) < 0 ||
        random_text(listener->driver_secret, SECRET_SIZE) < 0)
        return fail_system("make a secret");
    if (!port || !*port)
        port = "0";
    if (strtoul(port, NULL, 10) > UINT16_MAX || getaddrinfo(address, port, &hints, &where))
        return fail(CLUSTER_EINVAL, "cannot listen at %s, port %s; check CLUSTER_PORT", address,
                    port);

    int error = listen_on(listener, where);
    freeaddrinfo(where);
    listener->spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return error ? error : loop_add(driver, &listener->listener);
}

void worker_listener_close(struct driver *driver, struct worker_listener *listener)
{
    int fd = loop_remove(driver, &listener->listener);

    close_fd(&fd);
    close_fd(&listener->spare);
    list_for_each (at, &listener->guests) {
        fd = dismiss(driver, container_of(at, struct guest, link));
        close_fd(&fd);
    }
}
