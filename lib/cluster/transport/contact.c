#include "cluster/transport/contact.h"

#include "util/io.h"
#include "util/random.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

_Static_assert((int)SECRET_SIZE == (int)CONTACT_SECRET_SIZE, "a contact holds a listener's secret");

enum {
    SYN_RETRIES = 2 /* 7 seconds, for a firewall that drops packets */
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool tcp_tune(int fd)
{
    return set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
           set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 4) == 0;
}

static union address address_of(const struct contact *contact)
{
    union address address;

    _Static_assert(sizeof address == sizeof contact->address, "a contact holds any address");
    memcpy(&address, contact->address, sizeof address);
    return address;
}

static void on_secret(void *context, int fd, const void *greeting)
{
    const struct contact_listener *listener = context;
    bool is_tcp = address_of(&listener->contact).any.sa_family != AF_UNIX;

    (void)greeting;
    if ((!is_tcp || tcp_tune(fd)) &&
        send(fd, listener->contact.reply, SECRET_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL) == SECRET_SIZE)
        listener->callback(listener->context, fd);
    else
        close_fd(&fd);
}

/* The kernel picks the port or, for a Unix socket that is given no name, an abstract one. */
static int listen_beside_driver(union address *address, socklen_t *size)
{
    if (getsockname(DRIVER_FD, &address->any, size) < 0)
        return -1;
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = 0;
    else if (address->any.sa_family == AF_INET6)
        address->v6.sin6_port = 0;

    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && listen_at(fd, &address->any, *size) < 0)
        close_fd(&fd);
    *size = sizeof *address;
    if (fd >= 0 && getsockname(fd, &address->any, size) < 0)
        close_fd(&fd);
    return fd;
}

int contact_listen(struct contact_listener *listener, struct event_loop *loop,
                   connection_fn *callback, void *context)
{
    struct contact *contact = &listener->contact;
    union address address = {.v6 = {0}};
    socklen_t size = sizeof address;

    listener->secret = (struct secret_listener){.callback = on_secret, .context = listener};
    listener->callback = callback;
    listener->context = context;
    if (random_bytes(contact->reply, sizeof contact->reply) < 0)
        return fail_system("make a secret");

    int fd = listen_beside_driver(&address, &size);
    if (fd < 0 || secret_listener_open(&listener->secret, loop, fd) < 0)
        return fail_system("listen for the other nodes");
    memcpy(contact->secret, listener->secret.secret, SECRET_SIZE);
    memcpy(contact->address, &address, sizeof address);
    contact->address_size = size;
    return 0;
}

int contact_dial(const struct contact *contact, struct link *link, struct transport *transport,
                 loop_fn *ready, void *context)
{
    union address address = address_of(contact);

    if (!contact->address_size || contact->address_size > sizeof address)
        return fail(CLUSTER_ESYSTEM, "it takes no connections");

    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 ||
        (address.any.sa_family != AF_UNIX &&
         (!tcp_tune(fd) || set_socket_option(fd, IPPROTO_TCP, TCP_SYNCNT, SYN_RETRIES) < 0)) ||
        (connect(fd, &address.any, contact->address_size) < 0 && errno != EINPROGRESS)) {
        close_fd(&fd);
        return fail_system("connect");
    }

    int error = link_open(link, transport, fd, ready, context);
    if (!error)
        link_challenge(link, contact->secret, contact->reply);
    return error;
}
