/* Sockets that never block, named by text: "10.0.0.1:20032", or for a Unix socket a path or
 * "@name". Calls that return a descriptor return -1 with errno set on failure. */
#ifndef UTIL_SOCKET_H
#define UTIL_SOCKET_H

#include "util/listener.h"
#include "util/loop.h"
#include "util/strv.h"

/* The connection is made when the socket becomes writable; socket_error then says how it went.
 * `from` is a local IP address to use, or NULL. */
int socket_connect(const char *address, const char *from);
int socket_error(int fd);

int socket_listen(const char *address);

/* The kernel breaks the connection once the other host has been silent so long. No process has to
 * poll, and one that is only suspended is not taken for dead. */
int socket_limit_silence(int fd, int seconds);

/* Lets the peer of a TCP connection stop reading for as long as it likes. */
int socket_allow_pauses(int fd);

/* Whether a process of this user is at the other end of a Unix socket. */
bool socket_peer_is_owner(int fd);

/* The two ends of a TCP connection, to be freed; "" for another kind. */
char *socket_local(int fd) NEVER_NULL;
char *socket_peer(int fd) NEVER_NULL;

/* The IP address in "IP:PORT", to be freed. */
char *address_host(const char *address) NEVER_NULL;

/* IPv4 addresses: those of a name, and this host's own, with loopback only if it has no other. */
struct strv resolve_host(const char *name);
struct strv own_addresses(void);

/* How many connections one kind of caller may hold: `most`, or a fifth of the descriptors. */
size_t descriptor_allowance(size_t most);

/* listener_open on the default loop. */
void listener_start(struct listener *listener, int fd, connection_fn *callback, void *context);

#endif
