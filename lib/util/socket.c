#include "util/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/io.h"
#include "util/message.h"
#include "util/parse.h"

enum {
    SILENCE_LIMIT_S = 75, /* a network cut that Ray itself outlasts must not end its clients */
    PROBE_AFTER_S = 5
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ip;
    struct sockaddr_un local;
};

/* Returns the endpoint's size, or 0. */
static socklen_t parse_endpoint(const char *address, union endpoint *endpoint)
{
    const char *colon = strrchr(address, ':');
    AUTO_FREE char *host = address_host(address);
    int64_t port = 0;

    memset(endpoint, 0, sizeof(*endpoint));
    errno = EINVAL;
    if ((address[0] == '/' || address[0] == '@') &&
        strlen(address) < sizeof(endpoint->local.sun_path)) {
        endpoint->local.sun_family = AF_UNIX;
        memcpy(endpoint->local.sun_path, address, strlen(address));
        if (address[0] == '@')
            endpoint->local.sun_path[0] = '\0';
        return sizeof(endpoint->local);
    }
    if (colon && (!parse_count(colon + 1, &port) || port > UINT16_MAX))
        return 0;
    endpoint->ip.sin_family = AF_INET;
    endpoint->ip.sin_port = htons((uint16_t)port);
    return inet_pton(AF_INET, host, &endpoint->ip.sin_addr) == 1 ? sizeof(endpoint->ip) : 0;
}

int socket_limit_silence(int fd, int seconds)
{
    bool is_set = set_socket_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) == 0 &&
                  set_socket_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S) == 0 &&
                  set_socket_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1) == 0 &&
                  set_socket_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * 1000) == 0;

    return is_set ? 0 : -1;
}

/* TCP_USER_TIMEOUT also ends a connection whose peer answers, but has no room for more. */
int socket_allow_pauses(int fd)
{
    bool is_set = set_socket_option(fd, IPPROTO_TCP, TCP_KEEPCNT, SILENCE_LIMIT_S) == 0 &&
                  set_socket_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 0) == 0;

    return is_set ? 0 : -1;
}

/* Accepted connections inherit these from the listener. */
static bool tune(int fd)
{
    return set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
           socket_limit_silence(fd, SILENCE_LIMIT_S) == 0;
}

static int open_socket(const char *address, union endpoint *endpoint, socklen_t *size)
{
    if (!(*size = parse_endpoint(address, endpoint)))
        return -1;

    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && endpoint->any.sa_family == AF_INET && !tune(fd))
        close_fd(&fd);
    return fd;
}

static bool bind_to(int fd, const char *address)
{
    union endpoint endpoint;
    socklen_t size = parse_endpoint(address, &endpoint);

    return size && bind(fd, &endpoint.any, size) == 0;
}

int socket_connect(const char *address, const char *from)
{
    union endpoint endpoint;
    socklen_t size;
    int fd = open_socket(address, &endpoint, &size);

    if (fd >= 0 && from && !bind_to(fd, from))
        close_fd(&fd);
    if (fd >= 0 && connect(fd, &endpoint.any, size) < 0 && errno != EINPROGRESS)
        close_fd(&fd);
    return fd;
}

int socket_error(int fd)
{
    int error;

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)}) < 0 ? errno
                                                                                         : error;
}

bool socket_peer_is_owner(int fd)
{
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == getuid();
}

int socket_listen(const char *address)
{
    union endpoint endpoint;
    socklen_t size;
    int fd = open_socket(address, &endpoint, &size);

    if (fd >= 0 && listen_at(fd, &endpoint.any, size) < 0)
        close_fd(&fd);
    return fd;
}

static char *endpoint_text(const union endpoint *endpoint)
{
    char host[INET_ADDRSTRLEN];

    if (endpoint->any.sa_family != AF_INET ||
        !inet_ntop(AF_INET, &endpoint->ip.sin_addr, host, sizeof(host)))
        return copy("");
    return format("%s:%u", host, ntohs(endpoint->ip.sin_port));
}

char *socket_local(int fd)
{
    union endpoint end = {0};

    return getsockname(fd, &end.any, &(socklen_t){sizeof(end)}) < 0 ? copy("")
                                                                    : endpoint_text(&end);
}

char *socket_peer(int fd)
{
    union endpoint end = {0};

    return getpeername(fd, &end.any, &(socklen_t){sizeof(end)}) < 0 ? copy("")
                                                                    : endpoint_text(&end);
}

char *address_host(const char *address)
{
    return copy_part(address, strcspn(address, ":"));
}

static void add_address(struct strv *addresses, const struct sockaddr *address)
{
    char host[INET_ADDRSTRLEN];

    if (address && address->sa_family == AF_INET &&
        !getnameinfo(address, sizeof(struct sockaddr_in), host, sizeof(host), NULL, 0,
                     NI_NUMERICHOST) &&
        !strv_contains(addresses, host))
        strv_add(addresses, host);
}

struct strv resolve_host(const char *name)
{
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    struct strv addresses = {0};

    if (getaddrinfo(name, NULL, &wanted, &found) != 0)
        return addresses;
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        add_address(&addresses, each->ai_addr);
    freeaddrinfo(found);
    return addresses;
}

struct strv own_addresses(void)
{
    struct strv addresses = {0};
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces) == 0) {
        for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
            if ((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
                add_address(&addresses, each->ifa_addr);
        }
        freeifaddrs(interfaces);
    }
    if (addresses.count == 0)
        strv_add(&addresses, "127.0.0.1");
    return addresses;
}

size_t descriptor_allowance(size_t most)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 5 < most ? limit.rlim_cur / 5
                                                                              : most;
}

void listener_start(struct listener *listener, int fd, connection_fn *callback, void *context)
{
    if (listener_open(listener, default_loop(), fd, callback, context) < 0)
        die("cannot watch a descriptor: %s", strerror(errno));
}
