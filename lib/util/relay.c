#include "util/relay.h"

#include <sys/socket.h>

/* An end is read only while the other has taken all that came before. It is still read when the
 * other has gone, or it could block on writing and never take the other's last bytes. */
static void update_interest(struct relay_end *end, const struct relay_end *other)
{
    bool reads = !end->has_said_all && buffer_size(&other->unsent) == 0;

    watch_change(&end->watch, (reads ? EPOLLIN : 0) | (buffer_size(&end->unsent) ? EPOLLOUT : 0));
}

static void deliver(struct relay_end *to, const struct relay_end *from)
{
    if (buffer_send(&to->unsent, to->watch.fd) < 0) {
        buffer_clear(&to->unsent);
        to->has_heard_all = true;
    } else if (from->has_said_all && !to->has_heard_all && buffer_size(&to->unsent) == 0) {
        (void)shutdown(to->watch.fd, SHUT_WR); /* if it has gone, its next read says so */
        to->has_heard_all = true;
    }
}

static void on_ready(void *context)
{
    struct relay_end *end = context;
    struct relay *relay = end->relay;
    struct relay_end *other = &relay->ends[end == relay->ends];

    if ((end->watch.events & EPOLLIN) && buffer_read(&other->unsent, end->watch.fd) < 0)
        end->has_said_all = true;
    deliver(end, other);
    deliver(other, end);
    if (end->has_heard_all && other->has_heard_all) {
        relay->on_end(relay->context);
        return;
    }
    update_interest(end, other);
    update_interest(other, end);
}

void relay_start(struct relay *relay, int first, int second, loop_fn *on_end, void *context)
{
    relay->on_end = on_end;
    relay->context = context;
    for (int i = 0; i < 2; i++) {
        relay->ends[i].relay = relay;
        watch_start(&relay->ends[i].watch, i ? second : first, EPOLLIN, on_ready, &relay->ends[i]);
        update_interest(&relay->ends[i], &relay->ends[!i]);
    }
}

void relay_close(struct relay *relay)
{
    for (int i = 0; i < 2; i++) {
        watch_close(&relay->ends[i].watch);
        buffer_clear(&relay->ends[i].unsent);
    }
}
