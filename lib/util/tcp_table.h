/* Who owns a TCP socket on this host. */
#ifndef UTIL_TCP_TABLE_H
#define UTIL_TCP_TABLE_H

#include <stdbool.h>
#include <sys/types.h>

struct tcp_socket {
    const char *local, *peer; /* each "IP:PORT" */
    bool is_listening;
    uid_t uid;
    unsigned long inode;
};

/* Shows each socket that a process holds. On a busy host that takes a good part of a second. */
typedef void tcp_visit_fn(const struct tcp_socket *socket, void *context);
void tcp_visit_sockets(tcp_visit_fn *visit, void *context);

/* Whether something listens on the port, and all that do are this user's. */
bool tcp_port_is_ours(int port);

/* If so, an address that reaches it, to be freed. Else NULL, with errno ECONNREFUSED or EPERM. */
char *tcp_own_listener(int port);

#endif
