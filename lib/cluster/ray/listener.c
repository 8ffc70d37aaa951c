#include "cluster/ray/listener.h"

#include "cluster/transport/contact.h"
#include "util/io.h"
#include "util/random.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

struct greeting {
    struct frame_header header;
    struct hello hello;
};

static void on_greeting(void *context, int fd, const void *bytes)
{
    const struct worker_listener *listener = context;
    struct greeting greeting;
    const struct hello *hello = &greeting.hello;

    memcpy(&greeting, bytes, sizeof greeting);
    if (greeting.header.kind != FRAME_HELLO || greeting.header.body_size != sizeof *hello ||
        greeting.header.payload_size || !tcp_tune(fd))
        close_fd(&fd);
    else if (hello->node[0])
        driver_add_worker(listener->driver, fd, hello->id, hello->node, listener->driver_secret);
    else
        driver_add_store(listener->driver, fd, hello->id, listener->driver_secret);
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
