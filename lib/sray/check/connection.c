#include "check/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "check/wire.h"
#include "util/io.h"
#include "util/record.h"
#include "util/socket.h"

/* The server gives up first, so that it is free when its next partner calls. */
enum {
    CONNECT_SECONDS = 5,
    SERVER_SECONDS = 8,
    CLIENT_SECONDS = 12,
};

bool connection_listen(struct secret_listener *listener)
{
    int fd = socket_listen("0.0.0.0:0");

    return fd >= 0 && secret_listener_open(listener, default_loop(), fd) == 0;
}

bool connection_accept(int fd)
{
    return fcntl(fd, F_SETFL, 0) == 0 && wire_limit(fd, SERVER_SECONDS);
}

int connection_open(const char *source, const json_t *peer)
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
