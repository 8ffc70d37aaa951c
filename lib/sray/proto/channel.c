#include "proto/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/socket.h"

/* Anyone can connect, so callers that have not authenticated are limited in time and in number. */
enum {
    HANDSHAKE_PATIENCE_MS = 30000,
    STRANGERS_MAX = 8192
};

struct channel {
    struct watch watch;
    struct timer patience, next_line;
    struct handshake handshake;
    struct buffer input, output, unsent; /* unsent: messages that wait for the handshake */
    size_t searched;
    int error;
    const struct channel_handler *handler;
    void *context;
    bool is_stranger, is_closing;
    TAILQ_ENTRY(channel) link;
};

static TAILQ_HEAD(, channel) strangers = TAILQ_HEAD_INITIALIZER(strangers); /* oldest first */
static size_t stranger_count, expected_count;

void channel_expect_callers(size_t count)
{
    expected_count = count;
}

static void end_probation(struct channel *channel)
{
    timer_stop(&channel->patience);
    if (channel->is_stranger) {
        TAILQ_REMOVE(&strangers, channel, link);
        stranger_count--;
    }
    channel->is_stranger = false;
}

static void destroy(struct channel *channel)
{
    (void)buffer_send(&channel->output, channel->watch.fd); /* the peer may be gone */
    end_probation(channel);
    timer_stop(&channel->next_line);
    watch_close(&channel->watch);
    buffer_clear(&channel->input);
    buffer_clear(&channel->output);
    buffer_clear(&channel->unsent);
    free(channel->handshake.error);
    free(channel);
}

void channel_close(struct channel *channel)
{
    if (channel && !channel->is_closing)
        destroy(channel);
}

int channel_detach(struct channel *channel, struct buffer *unsent, struct buffer *unread)
{
    int fd = event_loop_unwatch(default_loop(), &channel->watch);

    buffer_move(unsent, &channel->output);
    buffer_move(unread, &channel->input);
    destroy(channel);
    return fd;
}

static void lose(struct channel *channel, const char *reason)
{
    channel->is_closing = true;
    channel->handler->on_close(channel->context, channel, reason);
    destroy(channel);
}

static void queue_line(struct buffer *queue, char *line)
{
    if (line) {
        buffer_add(queue, line, strlen(line));
        buffer_add(queue, "\n", 1);
    }
    free(line);
}

/* The kernel reports an error only once. After it, the socket reads as closed. */
static void note_error(struct channel *channel)
{
    if (!channel->error && errno != EPIPE) /* which follows an orderly close */
        channel->error = errno;
}

static void flush(struct channel *channel)
{
    if (buffer_send(&channel->output, channel->watch.fd) < 0)
        note_error(channel);
    watch_change(&channel->watch, EPOLLIN | (buffer_size(&channel->output) ? EPOLLOUT : 0));
}

void channel_send_record(struct channel *channel, const json_t *record)
{
    queue_line(channel->handshake.done ? &channel->output : &channel->unsent,
               record_encode(record));
    flush(channel);
}

void channel_send(struct channel *channel, const struct message *message)
{
    json_auto_t *record = message_to_record(message);

    channel_send_record(channel, record);
}

static void continue_handshake(struct channel *channel, const char *line)
{
    queue_line(&channel->output, handshake_receive(&channel->handshake, line));
    if (channel->handshake.error) {
        lose(channel, channel->handshake.error);
        return;
    }
    if (channel->handshake.done) {
        end_probation(channel);
        buffer_move(&channel->output, &channel->unsent);
    }
    flush(channel);
}

static void on_ready(void *context);

/* Handles one line, as the last thing that it does, since the handler may close the channel. */
static bool handle_line(struct channel *channel)
{
    AUTO_FREE char *line = buffer_take_line(&channel->input, &channel->searched);

    if (!line)
        return false;
    if (buffer_size(&channel->input))
        timer_start(&channel->next_line, 0, on_ready, channel);
    if (!channel->handshake.done) {
        continue_handshake(channel, line);
        return true;
    }
    AUTO_MESSAGE struct message message;
    if (message_parse(&message, line))
        channel->handler->on_message(channel->context, channel, &message);
    else
        lose(channel, "it sent a message that is not valid");
    return true;
}

static void on_ready(void *context)
{
    struct channel *channel = context;
    size_t limit = channel->handshake.done ? CHANNEL_MESSAGE_MAX : HANDSHAKE_LINE_MAX;

    if (handle_line(channel))
        return;
    if (channel->searched > limit) {
        lose(channel, "it sent a message that is too long");
    } else if (buffer_read(&channel->input, channel->watch.fd) < 0) {
        note_error(channel);
        lose(channel, channel->error ? strerror(channel->error) : NULL);
    } else {
        flush(channel);
        handle_line(channel);
    }
}

static void on_impatience(void *context)
{
    lose(context, "it did not answer");
}

struct channel *channel_open(int fd, enum role role, uint32_t job,
                             const struct channel_handler *handler, void *context)
{
    struct channel *channel = allocate(sizeof(*channel));

    channel_set_handler(channel, handler, context);
    queue_line(&channel->output, handshake_start(&channel->handshake, fd, role, job));
    watch_start(&channel->watch, fd, EPOLLIN, on_ready, channel);
    timer_start(&channel->patience, HANDSHAKE_PATIENCE_MS, on_impatience, channel);
    flush(channel);

    if (role == ROLE_SERVER) {
        channel->is_stranger = true;
        TAILQ_INSERT_TAIL(&strangers, channel, link);
        if (++stranger_count > expected_count + descriptor_allowance(STRANGERS_MAX)) {
            struct channel *oldest = TAILQ_FIRST(&strangers);

            end_probation(oldest);
            timer_start(&oldest->patience, 0, on_impatience, oldest);
        }
    }
    return channel;
}

void channel_set_handler(struct channel *channel, const struct channel_handler *handler,
                         void *context)
{
    channel->handler = handler;
    channel->context = context;
}

int channel_fd(const struct channel *channel)
{
    return channel->watch.fd;
}

const struct handshake *channel_handshake(const struct channel *channel)
{
    return &channel->handshake;
}

int channel_error(const struct channel *channel)
{
    return channel->error;
}

void channel_ignore_message(void *context, struct channel *channel, const struct message *message)
{
    (void)context, (void)channel, (void)message;
}

void channel_ignore_close(void *context, struct channel *channel, const char *reason)
{
    (void)context, (void)channel, (void)reason;
}

struct awaited {
    struct message message;
    bool is_over;
};

static void keep_message(void *context, struct channel *channel, const struct message *message)
{
    (void)channel;
    *(struct awaited *)context = (struct awaited){message_copy(message), true};
}

static void note_close(void *context, struct channel *channel, const char *reason)
{
    (void)channel, (void)reason;
    *(struct awaited *)context = (struct awaited){.is_over = true};
}

struct message channel_await(struct channel *channel)
{
    static const struct channel_handler handler = {keep_message, note_close};
    static struct awaited awaited;

    awaited.is_over = false;
    channel_set_handler(channel, &handler, &awaited);
    while (!awaited.is_over)
        loop_step();
    return awaited.message;
}
