/* The port that RAY_ADDRESS names. It keeps clients waiting until it is opened, and from then on
 * relays them to the GCS. */
#ifndef SRAY_SERVER_GCS_PROXY_H
#define SRAY_SERVER_GCS_PROXY_H

#include "util/socket.h"

/* Of a connection that has said something; `from` and `to` are its ends. */
struct gcs_proxy_handler {
    void (*on_arrival)(void *context, int64_t id, const char *from, const char *to);
    void (*on_departure)(void *context, const char *from, const char *to);
    void (*on_latecomer)(void *context); /* which is turned away */
};

struct gcs_proxy {
    struct listener listener;
    TAILQ_HEAD(passages, passage) passages;
    size_t count;
    int64_t next_id;
    char *gcs; /* NULL until it is opened */
    bool is_open_to_all, is_closed;
    const struct gcs_proxy_handler *handler;
    void *context;
};

void gcs_proxy_listen(struct gcs_proxy *proxy, int fd, const struct gcs_proxy_handler *handler,
                      void *context);

/* Drivers need only Ray's core. Others, such as `ray job submit`, may need what starts later. */
void gcs_proxy_open_to_drivers(struct gcs_proxy *proxy, const char *gcs);
void gcs_proxy_open_to_all(struct gcs_proxy *proxy);

/* Says whose a connection is. Another user's is closed, and the owner's is never pushed out. */
void gcs_proxy_identify(struct gcs_proxy *proxy, int64_t id, bool is_owners, bool is_driver);

/* It keeps the port, to which the command may still bring the token. */
void gcs_proxy_close(struct gcs_proxy *proxy);

#endif
