#include "util/tcp_table.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/strv.h"

/* The kernel prints an address as words in the host's byte order. gRPC's sockets are IPv6, with
 * an IPv4 address in the last word. */
static char *endpoint_text(const char *field)
{
    const char *colon = strchr(field, ':');
    char host[INET_ADDRSTRLEN];

    if (!colon || colon - field < 8)
        return copy("");

    struct in_addr address = {(in_addr_t)strtoul(colon - 8, NULL, 16)};
    if (!inet_ntop(AF_INET, &address, host, sizeof(host)))
        return copy("");
    return format("%s:%lu", host, strtoul(colon + 1, NULL, 16));
}

static void visit_table(const char *path, tcp_visit_fn *visit, void *context)
{
    enum {
        LOCAL = 1,
        PEER,
        STATE,
        UID = 7,
        INODE = 9
    };
    FILE *table = fopen(path, "re");
    char line[512];

    while (table && fgets(line, sizeof(line), table)) {
        AUTO_STRV struct strv fields = strv_split(line, " \n");

        if (fields.count <= INODE || strtoul(fields.items[INODE], NULL, 10) == 0)
            continue;
        AUTO_FREE char *local = endpoint_text(fields.items[LOCAL]);
        AUTO_FREE char *peer = endpoint_text(fields.items[PEER]);
        struct tcp_socket socket = {
            .local = local,
            .peer = peer,
            .is_listening = strtol(fields.items[STATE], NULL, 16) == TCP_LISTEN,
            .uid = (uid_t)strtoul(fields.items[UID], NULL, 10),
            .inode = strtoul(fields.items[INODE], NULL, 10),
        };
        visit(&socket, context);
    }
    if (table)
        (void)fclose(table); /* only read */
}

void tcp_visit_sockets(tcp_visit_fn *visit, void *context)
{
    visit_table("/proc/net/tcp6", visit, context);
    visit_table("/proc/net/tcp", visit, context);
}

struct listener_query {
    int port;
    char *ours;
    bool is_anothers;
};

/* One that listens on every address has 0.0.0.0, and one on IPv6's loopback has 0.0.0.1. */
static void note_listener(const struct tcp_socket *socket, void *context)
{
    struct listener_query *query = context;
    const char *colon = strchr(socket->local, ':');

    if (!socket->is_listening || !colon || strtol(colon + 1, NULL, 10) != query->port)
        return;
    query->is_anothers |= socket->uid != getuid();
    free(query->ours); /* IPv4's table comes last */
    query->ours =
        starts_with(socket->local, "0.") ? format("127.0.0.1%s", colon) : copy(socket->local);
}

char *tcp_own_listener(int port)
{
    struct listener_query query = {.port = port};

    tcp_visit_sockets(note_listener, &query);
    if (query.is_anothers)
        replace_text(&query.ours, NULL);
    errno = query.is_anothers ? EPERM : ECONNREFUSED;
    return query.ours;
}

bool tcp_port_is_ours(int port)
{
    AUTO_FREE char *address = tcp_own_listener(port);

    return address != NULL;
}
