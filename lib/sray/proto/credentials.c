#include "proto/credentials.h"

#include <munge.h>
#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <nettle/version.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/env.h"
#include "util/message.h"
#include "util/random.h"

#define OF_ANOTHER_CONNECTION "its credential is for another connection"

static char *munge_failure(munge_ctx_t context, munge_err_t code)
{
    const char *detail = munge_ctx_strerror(context);

    return format("munge: %s", detail ? detail : munge_strerror(code));
}

static munge_ctx_t new_context(void)
{
    munge_ctx_t context = munge_ctx_create();
    const char *socket = getenv_or(VARIABLE_MUNGE_SOCKET, NULL);

    if (!context || (socket && munge_ctx_set(context, MUNGE_OPT_SOCKET, socket) != EMUNGE_SUCCESS))
        die("out of memory");
    return context;
}

static char *make_with_munge(const char *statement, char **error)
{
    munge_ctx_t context = new_context();
    munge_err_t code = munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, getuid());
    char *credential = NULL;

    if (code == EMUNGE_SUCCESS)
        code = munge_encode(&credential, context, statement, (int)strlen(statement));
    if (code != EMUNGE_SUCCESS)
        *error = munge_failure(context, code);
    munge_ctx_destroy(context);
    return credential;
}

static char *check_with_munge(const char *statement, const char *credential)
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
    else if ((size_t)size != strlen(statement) || memcmp(payload, statement, (size_t)size) != 0)
        error = copy(OF_ANOTHER_CONNECTION);
    munge_ctx_destroy(context);
    return error;
}

static char *make_with_key(const char *key, const char *statement)
{
    struct hmac_sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char *text = allocate(BASE16_ENCODE_LENGTH(sizeof(digest)) + 1);

    hmac_sha256_set_key(&context, strlen(key), (const uint8_t *)key);
    hmac_sha256_update(&context, strlen(statement), (const uint8_t *)statement);
#if NETTLE_VERSION_MAJOR >= 4
    hmac_sha256_digest(&context, digest);
#else
    hmac_sha256_digest(&context, sizeof(digest), digest);
#endif
    base16_encode_update(text, sizeof(digest), digest);
    return text;
}

char *credential_make(const char *key, const char *statement, char **error)
{
    return key ? make_with_key(key, statement) : make_with_munge(statement, error);
}

char *credential_check(const char *key, const char *statement, const char *credential)
{
    if (!key)
        return check_with_munge(statement, credential);

    AUTO_FREE char *expected = make_with_key(key, statement);
    size_t size = strlen(expected);
    return strlen(credential) == size && secrets_match(credential, expected, size)
               ? NULL
               : copy(OF_ANOTHER_CONNECTION);
}

char *munge_problem(void)
{
    char *error = NULL;

    free(make_with_munge("sray", &error));
    return error;
}

void munge_require(const char *host)
{
    AUTO_FREE char *problem = munge_problem();

    if (problem)
        die("%s; ask your admin to start munged on %s", problem, host);
}
