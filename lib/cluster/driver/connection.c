/* The driver's connections to workers and stores, whose frames become events. */
#include "cluster/driver/driver.h"

#include "cluster/store/disk.h"
#include "util/io.h"

#include <stdlib.h>

enum {
    KEPT_IN_MEMORY = 32 << 20, /* beyond this, what cluster_finalize() fetches goes to disk */
    SMALLEST_FILE = 256 << 10  /* a process can have only 65,530 mappings */
};

struct connection {
    TAILQ_ENTRY(connection) in_driver;
    struct driver *driver;
    struct peer *peer;
    uint64_t store;
    bool has_died; /* its monitor has said so, and waits for us to hang up */
    struct link link;
};

static void close_connection(struct connection *connection)
{
    link_close(&connection->link);
    TAILQ_REMOVE(&connection->driver->connections, connection, in_driver);
    free(connection);
}

static void on_gone(struct connection *connection)
{
    struct event event = {connection->peer ? EVENT_WORKER_GONE : EVENT_STORE_GONE,
                          .id = connection->store, .text = link_reason(&connection->link, NULL),
                          .peer = connection->peer};

    (void)driver_tell(connection->driver, &event); /* a store may have been given up already */
    close_connection(connection);
}

/* A result that the driver has no room for fails by itself, and does not cost it the store. */
static bool place_payload(void *context, struct frame *frame, char **into)
{
    struct driver *driver = ((struct connection *)context)->driver;
    size_t size = frame->payload_size;

    if (frame->kind != FRAME_DATA)
        return false;
    if (driver->cluster.closed && (driver->kept_in_memory += size) > KEPT_IN_MEMORY &&
        size >= SMALLEST_FILE)
        (void)disk_blob_new(driver->spill_folder, size, &frame->payload); /* memory may still do */
    if (!frame->payload)
        frame->payload = blob_new(size);
    *into = frame->payload ? frame->payload->bytes : NULL;
    return true;
}

static bool on_store_frame(struct connection *connection, struct frame frame)
{
    struct blob *message = NULL;
    struct outcome outcome;

    if (frame.payload_size && !frame.payload && frame_body(&frame, &outcome, sizeof outcome)) {
        outcome.code = CLUSTER_ENOMEM;
        frame.body = (const char *)&outcome;
        frame.payload = message =
            blob_printf("the driver has no room for a result of %zu bytes", frame.payload_size);
    }
    disk_blob_page_out(frame.payload);

    int error =
        driver_tell(connection->driver,
                    &(struct event){EVENT_STORE_SAID, .id = connection->store, .frame = &frame});
    blob_drop(message);
    return !error;
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct connection *connection = context;

    if (!connection->peer)
        return on_store_frame(connection, *frame);
    connection->has_died |= frame->kind == FRAME_DIED;
    return driver_tell(connection->driver, &(struct event){EVENT_WORKER_SAID, .frame = frame,
                                                           .peer = connection->peer}) == 0;
}

static void on_ready(void *context)
{
    struct connection *connection = context;

    if (!link_serve(&connection->link, on_frame) || connection->has_died)
        on_gone(connection);
}

/* `failure` is raised if it cannot even be opened. */
static struct connection *add(struct driver *driver, int fd, struct event *came,
                              enum event_kind failure, const char *secret)
{
    struct connection *connection = calloc(1, sizeof *connection);
    int error = connection
                    ? link_open(&connection->link, &driver->transport, fd, on_ready, connection)
                    : (close_fd(&fd), fail_memory());

    if (error) {
        free(connection);
        (void)driver_tell(driver,
                          &(struct event){failure, .id = came->id, .text = cluster_last_error()});
        return NULL;
    }
    connection->driver = driver;
    TAILQ_INSERT_TAIL(&driver->connections, connection, in_driver);
    came->connection = &connection->link;
    if (driver_tell(driver, came)) {
        close_connection(connection);
        return NULL;
    }
    if (secret)
        link_send_secret(&connection->link, secret);
    return connection;
}

void driver_add_worker(struct driver *driver, int fd, uint64_t lease, const char *node,
                       const char *secret)
{
    struct event came = {EVENT_WORKER_CAME, .id = lease, .text = node};
    struct connection *connection = add(driver, fd, &came, EVENT_LEASE_ENDED, secret);

    if (connection)
        connection->peer = came.peer;
}

void driver_add_store(struct driver *driver, int fd, uint64_t store, const char *secret)
{
    struct connection *connection =
        add(driver, fd, &(struct event){EVENT_STORE_CAME, .id = store}, EVENT_STORE_GONE, secret);

    if (!connection)
        return;
    connection->store = store;
    connection->link.inbox.place_payload = place_payload;
}

void driver_drop_connections(struct driver *driver)
{
    TAILQ_EACH (connection, connection, &driver->connections, in_driver)
        on_gone(connection);
}
