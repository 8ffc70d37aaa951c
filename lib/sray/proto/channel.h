/* A connection between two of the owner's sray processes: a handshake, then one message a line.
 * Nothing is sent or parsed before the peer has authenticated. */
#ifndef SRAY_PROTO_CHANNEL_H
#define SRAY_PROTO_CHANNEL_H

#include "proto/codec.h"
#include "proto/handshake.h"
#include "util/buffer.h"

/* A whole environment fits several times over. */
enum {
    CHANNEL_MESSAGE_MAX = 32 << 20
};

struct channel;

struct channel_handler {
    void (*on_message)(void *context, struct channel *channel, const struct message *borrowed);
    /* The channel is gone when this returns. `reason` is NULL if the peer closed it. */
    void (*on_close)(void *context, struct channel *channel, const char *reason);
};

/* For a handler that has no use for one of the two. */
void channel_ignore_message(void *context, struct channel *channel, const struct message *message);
void channel_ignore_close(void *context, struct channel *channel, const char *reason);

/* Takes over `fd`, which may still be connecting. No callback runs before this returns. */
struct channel *channel_open(int fd, enum role role, uint32_t job,
                             const struct channel_handler *handler, void *context) NEVER_NULL;
void channel_set_handler(struct channel *channel, const struct channel_handler *handler,
                         void *context);

/* So many may be in their handshake at once, beyond what strangers are allowed. */
void channel_expect_callers(size_t count);

void channel_send(struct channel *channel, const struct message *message);
void channel_send_record(struct channel *channel, const json_t *record);

/* Sends what fits at once, and ends the callbacks. Accepts NULL. */
void channel_close(struct channel *channel);

/* Ends the channel, and returns its descriptor, still open. Adds what it has not yet sent, and what
 * it has read beyond the last message, to the two buffers. */
int channel_detach(struct channel *channel, struct buffer *unsent, struct buffer *unread);

int channel_fd(const struct channel *channel);

const struct handshake *channel_handshake(const struct channel *channel);

/* In on_close, the errno with which the connection broke; or 0 if it did not. */
int channel_error(const struct channel *channel);

/* For a process that has nothing else to do: the next message, to be cleared. Its `source` is NULL
 * if the channel is gone. */
struct message channel_await(struct channel *channel);

#endif
