/* A server's channel hands on the same messages however the bytes are cut, and closes once. */
#include "sray_fuzz.h"

#include <sys/socket.h>

#include "proto/channel.h"
#include "util/io.h"
#include "util/loop.h"

struct outcome {
    json_t *messages;
    bool is_closed;
};

static void on_message(void *context, struct channel *channel, const struct message *message)
{
    struct outcome *outcome = context;

    (void)channel;
    assert(!outcome->is_closed);
    list_add(outcome->messages, message_to_record(message));
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct outcome *outcome = context;

    (void)channel, (void)reason;
    assert(!outcome->is_closed);
    outcome->is_closed = true;
}

static json_t *messages_in(const uint8_t *data, size_t size, size_t piece)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct outcome outcome = {list_new(), false};
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    channel_open(ends[0], ROLE_SERVER, 7, &handler, &outcome);
    for (size_t at = 0; at < size && !outcome.is_closed; loop_step()) {
        ssize_t sent = send(ends[1], data + at, piece < size - at ? piece : size - at, 0);

        at += sent > 0 ? (size_t)sent : 0;
    }
    assert(shutdown(ends[1], SHUT_WR) == 0);
    while (!outcome.is_closed)
        loop_step();
    close_fd(&ends[1]);
    return outcome.messages;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Past this, whether a first line is too long depends on how it arrives. */
    size = size < HANDSHAKE_LINE_MAX ? size : HANDSHAKE_LINE_MAX;

    json_auto_t *whole = messages_in(data, size, size);
    json_auto_t *cut = messages_in(data, size, 1 + size % 13);
    assert(json_equal(whole, cut));
    return 0;
}
