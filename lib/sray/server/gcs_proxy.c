#include "server/gcs_proxy.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "util/io.h"
#include "util/relay.h"

enum {
    PASSAGES_MAX = 16384
};

struct passage {
    struct gcs_proxy *proxy;
    int64_t id;
    char *from, *to;
    struct watch client; /* while it waits */
    struct relay relay;
    bool has_spoken, is_owners, is_driver;
    TAILQ_ENTRY(passage) link;
};

static void end_passage(void *context)
{
    struct passage *passage = context;
    struct gcs_proxy *proxy = passage->proxy;

    if (passage->has_spoken)
        proxy->handler->on_departure(proxy->context, passage->from, passage->to);
    TAILQ_REMOVE(&proxy->passages, passage, link);
    proxy->count--;
    watch_close(&passage->client);
    relay_close(&passage->relay);
    free(passage->from);
    free(passage->to);
    free(passage);
}

static bool may_pass(const struct passage *passage)
{
    const struct gcs_proxy *proxy = passage->proxy;
    bool is_waiting = passage->has_spoken && !passage->relay.on_end;

    return is_waiting && proxy->gcs && (proxy->is_open_to_all || passage->is_driver);
}

static void try_passage(struct passage *passage)
{
    if (!may_pass(passage))
        return;
    int fd = socket_connect(passage->proxy->gcs, NULL);

    if (fd < 0) {
        end_passage(passage); /* Ray's clients redial */
        return;
    }
    relay_start(&passage->relay, event_loop_unwatch(default_loop(), &passage->client), fd,
                end_passage, passage);
}

/* A waiting client is not read, so that all it says reaches the GCS. */
static void on_waiting_client(void *context)
{
    struct passage *passage = context;
    struct gcs_proxy *proxy = passage->proxy;
    int fd = passage->client.fd;
    char first;

    if (passage->has_spoken || recv(fd, &first, 1, MSG_PEEK) != 1) {
        end_passage(passage);
        return;
    }
    passage->from = socket_peer(fd);
    passage->to = socket_local(fd);
    passage->has_spoken = true;
    passage->id = proxy->next_id++;
    watch_change(&passage->client, EPOLLRDHUP);
    proxy->handler->on_arrival(proxy->context, passage->id, passage->from, passage->to);
    try_passage(passage);
}

/* Anyone can connect, and must not be able to use up the supervisor's descriptors. */
static bool make_room(struct gcs_proxy *proxy)
{
    struct passage *passage;

    if (proxy->count < descriptor_allowance(PASSAGES_MAX))
        return true;
    TAILQ_FOREACH (passage, &proxy->passages, link) {
        if (!passage->is_owners) {
            end_passage(passage);
            return true;
        }
    }
    return false;
}

static void on_connection(void *context, int fd)
{
    struct gcs_proxy *proxy = context;

    if (proxy->is_closed)
        proxy->handler->on_latecomer(proxy->context);
    if (proxy->is_closed || !make_room(proxy)) {
        close_fd(&fd);
        return;
    }
    struct passage *passage = allocate(sizeof(*passage));
    *passage = (struct passage){.proxy = proxy, .id = -1};
    TAILQ_INSERT_TAIL(&proxy->passages, passage, link);
    proxy->count++;
    watch_start(&passage->client, fd, EPOLLIN, on_waiting_client, passage);
}

void gcs_proxy_listen(struct gcs_proxy *proxy, int fd, const struct gcs_proxy_handler *handler,
                      void *context)
{
    *proxy = (struct gcs_proxy){.handler = handler, .context = context};
    TAILQ_INIT(&proxy->passages);
    listener_start(&proxy->listener, fd, on_connection, proxy);
}

static void try_all_passages(struct gcs_proxy *proxy)
{
    for (struct passage *passage = TAILQ_FIRST(&proxy->passages), *next; passage; passage = next) {
        next = TAILQ_NEXT(passage, link);
        try_passage(passage);
    }
}

void gcs_proxy_open_to_drivers(struct gcs_proxy *proxy, const char *gcs)
{
    proxy->gcs = copy(gcs);
    try_all_passages(proxy);
}

void gcs_proxy_open_to_all(struct gcs_proxy *proxy)
{
    proxy->is_open_to_all = true;
    try_all_passages(proxy);
}

void gcs_proxy_identify(struct gcs_proxy *proxy, int64_t id, bool is_owners, bool is_driver)
{
    struct passage *passage;

    for (passage = TAILQ_BACK(passage, &proxy->passages, link); passage;
         passage = TAILQ_BEFORE(passage, &proxy->passages, passage, link)) {
        if (passage->id != id)
            continue;
        passage->is_owners = is_owners;
        passage->is_driver = is_driver;
        if (is_owners)
            try_passage(passage);
        else
            end_passage(passage);
        return;
    }
}

void gcs_proxy_close(struct gcs_proxy *proxy)
{
    proxy->is_closed = true;
    for (struct passage *passage = TAILQ_FIRST(&proxy->passages), *next; passage; passage = next) {
        next = TAILQ_NEXT(passage, link);
        end_passage(passage);
    }
}
