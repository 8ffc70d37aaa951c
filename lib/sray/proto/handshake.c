#include "proto/handshake.h"

#include <errno.h>
#include <munge.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/env.h"
#include "util/message.h"
#include "util/random.h"
#include "util/socket.h"

#define BANNER "sray 1 %u "
#define NO_CREDENTIAL "-"

static char *munge_failure(munge_ctx_t context, munge_err_t code)
{
    const char *detail = munge_ctx_strerror(context);

    return format("munge: %s", detail ? detail : munge_strerror(code));
}

static munge_ctx_t new_context(void)
{
    munge_ctx_t context = munge_ctx_create();

    if (!context)
        die("out of memory");
    return context;
}

static char *encode(const char *payload, char **error)
{
    munge_ctx_t context = new_context();
    munge_err_t code = munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, getuid());
    char *credential = NULL;

    if (code == EMUNGE_SUCCESS)
        code = munge_encode(&credential, context, payload, (int)strlen(payload));
    if (code != EMUNGE_SUCCESS)
        *error = munge_failure(context, code);
    munge_ctx_destroy(context);
    return credential;
}

/* Returns why the credential is not the owner's word for `expected`, or NULL if it is. */
static char *check(const char *credential, const char *expected)
{
    munge_ctx_t context = new_context();
    AUTO_FREE void *payload = NULL;
    char *error = NULL;
    int size = 0;
    uid_t uid;
    munge_err_t code = munge_decode(credential, context, &payload, &size, &uid, NULL);

    if (code != EMUNGE_SUCCESS)
        error = munge_failure(context, code);
    else if (uid != getuid())
        error = format("it belongs to user %u", uid);
    else if ((size_t)size != strlen(expected) || memcmp(payload, expected, strlen(expected)) != 0)
        error = copy("its credential is for another connection");
    munge_ctx_destroy(context);
    return error;
}

char *munge_problem(void)
{
    char *error = NULL;

    free(encode("sray", &error));
    return error;
}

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
    return encode(payload, &handshake->error);
}

static bool verify(struct handshake *handshake, const char *credential)
{
    struct ucred peer;

    if (!is_unix_socket(handshake->fd)) {
        enum role sender = handshake->role == ROLE_CALLER ? ROLE_SERVER : ROLE_CALLER;
        AUTO_FREE char *expected = statement(handshake, sender, handshake->nonce);

        handshake->error = check(credential, expected);
    } else if (getsockopt(handshake->fd, SOL_SOCKET, SO_PEERCRED, &peer,
                          &(socklen_t){sizeof(peer)}) < 0 ||
               peer.uid != getuid()) {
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
    return role == ROLE_SERVER ? format(BANNER "%s", job, handshake->nonce) : NULL;
}

static char *answer_banner(struct handshake *handshake, const char *line)
{
    AUTO_FREE char *expected = format(BANNER, handshake->job);

    if (!starts_with(line, expected) || strlen(line) != strlen(expected) + NONCE_LENGTH) {
        handshake->error = copy("something else is on that port");
        return NULL;
    }
    handshake->answered = true;

    AUTO_FREE char *credential = make_credential(handshake, line + strlen(expected));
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
