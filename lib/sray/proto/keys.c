#include "proto/keys.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "handover.h"
#include "util/env.h"
#include "util/io.h"
#include "util/message.h"
#include "util/random.h"
#include "util/socket.h"

enum {
    PATIENCE_MS = 5000
};

static struct strv keys;
static const char *own;

static const char *known(const char *id)
{
    for (size_t i = 0; i < keys.count; i++) {
        if (strncmp(keys.items[i], id, KEY_ID_LENGTH) == 0)
            return keys.items[i];
    }
    return NULL;
}

void keys_add(const char *list)
{
    AUTO_STRV struct strv given = strv_split(list, ",");

    for (size_t i = 0; i < given.count; i++) {
        if (strlen(given.items[i]) == KEY_LENGTH && !known(given.items[i]))
            strv_add(&keys, given.items[i]);
    }
}

char *keys_list(void)
{
    return own ? strv_join(&keys, ",") : NULL;
}

void keys_take_from_environment(void)
{
    keys_add(getenv_or(HANDOVER_KEYS, ""));
    if (unsetenv(HANDOVER_KEYS) < 0)
        die("cannot change the environment: %s", strerror(errno));
}

const char *keys_own(void)
{
    return own;
}

void keys_choose_own(void)
{
    char key[KEY_LENGTH + 1];

    if (random_text(key, KEY_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    if (keys.count == 0)
        keys_add(key);
    own = keys.items[0];
}

/* Anyone can take such a name, or call it, so each end asks the kernel who the other is. */
static char *address_of(const char *id)
{
    return format("@sray.%.*s", KEY_ID_LENGTH, id);
}

const char *keys_find(const char *id)
{
    AUTO_FREE char *address = address_of(id);
    int fd = known(id) ? -1 : socket_connect(address, NULL);
    char key[KEY_LENGTH + 1] = "";

    if (fd >= 0 && socket_peer_is_owner(fd) &&
        poll(&(struct pollfd){fd, .events = POLLIN}, 1, PATIENCE_MS) == 1 &&
        recv(fd, key, KEY_LENGTH, 0) == KEY_LENGTH)
        keys_add(key);
    close_fd(&fd);
    return known(id);
}

static void give_key(void *key, int fd)
{
    if (socket_peer_is_owner(fd))
        (void)send(fd, key, KEY_LENGTH, MSG_NOSIGNAL); /* or the caller goes through Slurm */
    close_fd(&fd);
}

void keys_share(void)
{
    static struct listener *listeners;

    listeners = allocate(keys.count * sizeof(*listeners));
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_FREE char *address = address_of(keys.items[i]);
        int fd = socket_listen(address); /* fails if another process here shares it */

        if (fd >= 0)
            listener_start(&listeners[i], fd, give_key, keys.items[i]);
    }
}
