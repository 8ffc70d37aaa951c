/* Proves to each end of a connection that the other is the job's owner.
 *
 *     server: sray 1 JOB NONCE [KEY-ID]
 *     caller: NONCE CREDENTIAL
 *     server: CREDENTIAL
 *
 * A credential is made with that key, or else by munge. It names the sender's role, the job, the
 * other end's nonce and both ends of this connection: whoever sits on one of the job's ports can
 * neither open, forward nor replay it. On a Unix socket the kernel names the peer, and the
 * credential is "-". */
#ifndef SRAY_PROTO_HANDSHAKE_H
#define SRAY_PROTO_HANDSHAKE_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/keys.h"

enum role {
    ROLE_CALLER,
    ROLE_SERVER
};
enum {
    NONCE_LENGTH = 26,
    HANDSHAKE_LINE_MAX = 4096
};

struct handshake {
    int fd;
    enum role role;
    uint32_t job;
    char nonce[NONCE_LENGTH + 1];
    const char *key;                     /* NULL for munge */
    char lacking_key[KEY_ID_LENGTH + 1]; /* the id of one that the caller would need */
    bool answered, done;
    char *error; /* set on failure, for the owner to free */
};

/* Both return a line to send, to be freed, or NULL. */
char *handshake_start(struct handshake *handshake, int fd, enum role role, uint32_t job);
char *handshake_receive(struct handshake *handshake, const char *line);

#endif
