#include "check/probe_listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "check/wire.h"
#include "util/io.h"
#include "util/random.h"
#include "util/record.h"
#include "util/socket.h"

/* The server gives up first, so that it is free when its next partner calls. */
enum {
    CONNECT_SECONDS = 5,
    SERVER_SECONDS = 8,
    CLIENT_SECONDS = 12,
};

static bool wake_at(int fd, int bytes)
{
    return set_socket_option(fd, SOL_SOCKET, SO_RCVLOWAT, bytes) == 0;
}

static bool knows_key(const struct probe_listener *listener, int fd)
{
    char key[PROBE_KEY_LENGTH];

    return recv(fd, key, sizeof(key), MSG_DONTWAIT) == sizeof(key) &&
           secrets_match(key, listener->key, sizeof(key));
}

static void on_key(void *context)
{
    struct caller *caller = context;
    int fd = caller->watch.fd;

    if (knows_key(caller->listener, fd) && wake_at(fd, 1) && wire_limit(fd, SERVER_SECONDS))
        caller->listener->serve(caller->listener->context, fd);
    watch_close(&caller->watch);
}

static void on_call(void *context)
{
    struct probe_listener *listener = context;
    int fd = accept4(listener->listener.fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0 || !wake_at(fd, PROBE_KEY_LENGTH)) {
        close_fd(&fd);
        return;
    }

    struct caller *caller = &listener->callers[listener->calls++ % PROBE_CALLERS];
    watch_close(&caller->watch);
    caller->listener = listener;
    watch_start(&caller->watch, fd, EPOLLIN, on_key, caller);
}

bool probe_listener_open(struct probe_listener *listener)
{
    int fd = socket_listen("0.0.0.0:0");
    struct sockaddr_in own = {0};
    socklen_t size = sizeof(own);

    if (fd < 0 || random_text(listener->key, PROBE_KEY_LENGTH) < 0 ||
        getsockname(fd, (struct sockaddr *)&own, &size) < 0) {
        close_fd(&fd);
        return false;
    }
    listener->port = ntohs(own.sin_port);
    watch_start(&listener->listener, fd, EPOLLIN, on_call, listener);
    return true;
}

int probe_connect(const char *source, const json_t *peer)
{
    struct sockaddr_in from = {.sin_family = AF_INET}, to = from;
    const char *key = get_text(peer, "key");

    to.sin_port = htons((uint16_t)get_number(peer, "port"));
    if (inet_pton(AF_INET, source, &from.sin_addr) != 1 ||
        inet_pton(AF_INET, get_text(peer, "address"), &to.sin_addr) != 1) {
        errno = EADDRNOTAVAIL;
        return -1;
    }

    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && wire_limit(fd, CONNECT_SECONDS) &&
        bind(fd, (struct sockaddr *)&from, sizeof(from)) == 0 &&
        connect(fd, (struct sockaddr *)&to, sizeof(to)) == 0 && wire_limit(fd, CLIENT_SECONDS) &&
        wire_send(fd, key, strlen(key)))
        return fd;
    if (errno == EINPROGRESS) /* how connect reports the socket's time limit */
        errno = ETIMEDOUT;
    close_fd(&fd);
    return -1;
}
