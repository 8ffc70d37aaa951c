#include "system/tcp_table.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/strv.h"

struct entry {
    char *local, *peer;
    bool is_listening;
    struct socket_owner owner;
};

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

typedef void visit_fn(const struct entry *entry, void *context);

static void visit_table(const char *path, visit_fn *visit, void *context)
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

        if (fields.count <= INODE)
            continue;
        AUTO_FREE char *local = endpoint_text(fields.items[LOCAL]);
        AUTO_FREE char *peer = endpoint_text(fields.items[PEER]);
        struct entry entry = {
            .local = local,
            .peer = peer,
            .is_listening = strtol(fields.items[STATE], NULL, 16) == TCP_LISTEN,
            .owner = {(uid_t)strtoul(fields.items[UID], NULL, 10),
                      strtoul(fields.items[INODE], NULL, 10)},
        };
        if (entry.owner.inode != 0)
            visit(&entry, context);
    }
    if (table)
        (void)fclose(table); /* only read */
}

static void visit_sockets(visit_fn *visit, void *context)
{
    visit_table("/proc/net/tcp6", visit, context);
    visit_table("/proc/net/tcp", visit, context);
}

struct connection_query {
    const char *local, *peer;
    struct socket_owner owner;
};

static void match_connection(const struct entry *entry, void *context)
{
    struct connection_query *query = context;

    if (strcmp(entry->local, query->local) == 0 && strcmp(entry->peer, query->peer) == 0)
        query->owner = entry->owner;
}

bool tcp_find_connection(const char *local, const char *peer, struct socket_owner *owner)
{
    struct connection_query query = {local, peer, {0}};

    visit_sockets(match_connection, &query);
    *owner = query.owner;
    return owner->inode != 0;
}

struct listener_query {
    int port, ours, theirs;
};

static void count_listener(const struct entry *entry, void *context)
{
    struct listener_query *query = context;
    const char *colon = strchr(entry->local, ':');

    if (entry->is_listening && colon && strtol(colon + 1, NULL, 10) == query->port)
        ++*(entry->owner.uid == getuid() ? &query->ours : &query->theirs);
}

bool tcp_port_is_ours(int port)
{
    struct listener_query query = {.port = port};

    visit_sockets(count_listener, &query);
    return query.ours > 0 && query.theirs == 0;
}
