/*
 * The I/O around the scheduler: it turns the program's calls, frames and the time into events, and
 * carries out the effects.
 *
 * One lock guards it all. Any thread may raise an event and write to a link. Only the loop thread
 * reads from links, closes them and starts processes.
 */
#ifndef CLUSTER_DRIVER_H
#define CLUSTER_DRIVER_H

#include "cluster/api/client.h"
#include "cluster/driver/launch.h"
#include "cluster/driver/progress_display.h"
#include "cluster/driver/trace.h"
#include "cluster/sched/sched.h"
#include "cluster/transport/link.h"

#include <limits.h>

struct driver;

/* Where resources come from: Ray, or this machine. */
struct provider {
    /* It must raise no event until it is next called by the loop. */
    void (*order)(struct driver *driver, const struct order *order);
    /* Waits for its processes and frees itself, once the loop has ended. */
    void (*close)(struct driver *driver);
};

struct driver {
    cluster_t cluster;
    struct sched *sched;
    const struct provider *provider; /* NULL once it has closed */
    void *provider_state;
    bool bind;
    struct launch launch;

    pthread_t thread;
    struct transport transport;
    TAILQ_HEAD(, connection) connections;
    struct timer tick;
    int64_t now;

    struct trace *trace;
    struct progress_display display;
    struct timer show; /* while either is on */

    bool started;
    struct blob *failure; /* if it could not start */
    bool failed;

    char spill_folder[PATH_MAX];
    size_t kept_in_memory; /* of what cluster_finalize() has fetched */
};

/* driver.c */
int driver_new(bool on_ray, struct driver **driver);
/* Raises an event, and returns what sched_step() does. */
int driver_tell(struct driver *driver, struct event *event);
void driver_set_nodes(struct driver *driver, struct blob *nodes, const struct outlook *outlook,
                      const char *home);
void driver_fail(struct driver *driver, const char *why);
/* Acts on the events so far, and writes what follows from them. */
void driver_flush(struct driver *driver);
/* Starts the loop thread, and waits for the first nodes. On failure the driver is freed. */
int driver_start(struct driver *driver);
/* With the loop ended, or never started. */
void driver_teardown(struct driver *driver);

/*
 * connection.c. Each takes over `fd`, and sends `secret` first unless that is NULL. An effect's
 * `connection` is a struct link.
 */
void driver_add_worker(struct driver *driver, int fd, uint64_t lease, const char *node,
                       const char *secret);
void driver_add_store(struct driver *driver, int fd, uint64_t store, const char *secret);
void driver_drop_connections(struct driver *driver);

/* local.c. Even on failure, it may have set the provider, which must then be closed. */
int local_open(struct driver *driver, const cluster_config_t *config);

#endif
