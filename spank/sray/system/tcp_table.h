/* Who owns a TCP socket on this host. */
#ifndef SRAY_SYSTEM_TCP_TABLE_H
#define SRAY_SYSTEM_TCP_TABLE_H

#include <stdbool.h>
#include <sys/types.h>

struct socket_owner {
    uid_t uid;
    unsigned long inode;
};

/* Finds a connection by its ends, each "IP:PORT". */
bool tcp_find_connection(const char *local, const char *peer, struct socket_owner *owner);

/* Whether something listens on the port, and all that do are this user's. */
bool tcp_port_is_ours(int port);

#endif
