#include "proto/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/credentials.h"
#include "util/message.h"
#include "util/random.h"
#include "util/socket.h"

#define BANNER "sray 1 %u "
#define NO_CREDENTIAL "-"

static bool is_unix_socket(int fd)
{
    int family;

    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)}) == 0 &&
           family == AF_UNIX;
}

/* What `sender` says of this connection, in answer to `nonce`. */
static char *statement(const struct handshake *handshake, enum role sender, const char *nonce)
{
    AUTO_FREE char *local = socket_local(handshake->fd), *peer = socket_peer(handshake->fd);
    bool calling = handshake->role == ROLE_CALLER;

    return format("sray %s job=%u nonce=%s from=%s to=%s",
                  sender == ROLE_CALLER ? "caller" : "server", handshake->job, nonce,
                  calling ? local : peer, calling ? peer : local);
}

static char *make_credential(struct handshake *handshake, const char *peer_nonce)
{
    if (is_unix_socket(handshake->fd))
        return copy(NO_CREDENTIAL);

    AUTO_FREE char *payload = statement(handshake, handshake->role, peer_nonce);
    return credential_make(handshake->key, payload, &handshake->error);
}

static bool verify(struct handshake *handshake, const char *credential)
{
    if (!is_unix_socket(handshake->fd)) {
        enum role sender = handshake->role == ROLE_CALLER ? ROLE_SERVER : ROLE_CALLER;
        AUTO_FREE char *expected = statement(handshake, sender, handshake->nonce);

        handshake->error = credential_check(handshake->key, expected, credential);
    } else if (!socket_peer_is_owner(handshake->fd)) {
        handshake->error = copy("it belongs to another user");
    }
    handshake->done = !handshake->error;
    return handshake->done;
}

char *handshake_start(struct handshake *handshake, int fd, enum role role, uint32_t job)
{
    *handshake = (struct handshake){.fd = fd, .role = role, .job = job};
    if (random_text(handshake->nonce, NONCE_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    if (role == ROLE_CALLER)
        return NULL;

    char *banner = format(BANNER "%s", job, handshake->nonce);
    if ((handshake->key = keys_own()))
        append(&banner, " %.*s", KEY_ID_LENGTH, handshake->key);
    return banner;
}

/* It may be a stranger's text, and goes on srun's command line. */
static bool is_key_id(const char *text)
{
    return strlen(text) == KEY_ID_LENGTH &&
           !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789")];
}

static char *answer_banner(struct handshake *handshake, const char *line)
{
    AUTO_FREE char *expected = format(BANNER, handshake->job);
    AUTO_STRV struct strv words =
        strv_split(starts_with(line, expected) ? line + strlen(expected) : "", " ");
    const char *id = words.count == 2 ? words.items[1] : NULL;

    if (words.count == 0 || words.count > 2 || strlen(words.items[0]) != NONCE_LENGTH ||
        (id && !is_key_id(id))) {
        handshake->error = copy("something else is on that port");
        return NULL;
    }
    handshake->answered = true;
    if (id && !(handshake->key = keys_find(id))) {
        memcpy(handshake->lacking_key, id, KEY_ID_LENGTH);
        handshake->error = copy("it has a key that is none of this job's");
        return NULL;
    }
    AUTO_FREE char *credential = make_credential(handshake, words.items[0]);
    return credential ? format("%s %s", handshake->nonce, credential) : NULL;
}

static char *answer_caller(struct handshake *handshake, const char *line)
{
    if (strcspn(line, " ") != NONCE_LENGTH || !line[NONCE_LENGTH]) {
        handshake->error = copy("the caller is not sray");
        return NULL;
    }
    AUTO_FREE char *peer_nonce = copy_part(line, NONCE_LENGTH);
    return verify(handshake, line + NONCE_LENGTH + 1) ? make_credential(handshake, peer_nonce)
                                                      : NULL;
}

char *handshake_receive(struct handshake *handshake, const char *line)
{
    if (handshake->role == ROLE_SERVER)
        return answer_caller(handshake, line);
    if (!handshake->answered)
        return answer_banner(handshake, line);
    verify(handshake, line);
    return NULL;
}
