#include "proto/tunnel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/io.h"
#include "util/relay.h"
#include "util/socket.h"

struct tunnel {
    int local;
    tunnel_outcome_fn *callback;
    void *context;
    struct relay relay;
};

static void end_tunnel(void *context)
{
    struct tunnel *tunnel = context;

    close_fd(&tunnel->local);
    relay_close(&tunnel->relay);
    free(tunnel);
}

static void on_message(void *context, struct channel *channel, const struct message *message)
{
    struct tunnel *tunnel = context;
    struct relay_end *ends = tunnel->relay.ends;
    bool is_open = message->type == MESSAGE_OPENED;

    if (!is_open && message->type != MESSAGE_FAILED)
        return;
    tunnel->callback(tunnel->context, is_open ? NULL : message);
    if (!is_open || tunnel->local < 0) {
        channel_close(channel);
        end_tunnel(tunnel);
        return;
    }
    (void)socket_allow_pauses(channel_fd(channel)); /* or only a long pause fails */
    (void)socket_allow_pauses(tunnel->local);       /* a Unix socket refuses, and has no limit */
    relay_start(&tunnel->relay, channel_detach(channel, &ends[0].unsent, &ends[1].unsent),
                tunnel->local, end_tunnel, tunnel);
    tunnel->local = -1;
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct tunnel *tunnel = context;
    AUTO_FREE char *text = format("cannot reach the cluster: %s", reason ? reason : "it hung up");

    (void)channel;
    tunnel->callback(tunnel->context, &(struct message){MESSAGE_FAILED, .failed.text = text});
    end_tunnel(tunnel);
}

void tunnel_open(const struct supervisor_address *supervisor, const struct message *first,
                 int local, tunnel_outcome_fn *callback, void *context)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct tunnel *tunnel = allocate(sizeof(*tunnel));
    int fd = socket_connect(supervisor->address, NULL);

    *tunnel = (struct tunnel){local, callback, .context = context};
    if (fd < 0)
        on_close(tunnel, NULL, strerror(errno));
    else
        channel_send(channel_open(fd, ROLE_CALLER, supervisor->job, &handler, tunnel), first);
}
