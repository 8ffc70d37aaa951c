/* The port that RAY_ADDRESS names. It keeps clients waiting until it is opened, and from then on
 * relays them to the GCS. */
#ifndef SRAY_SUPERVISOR_GATE_H
#define SRAY_SUPERVISOR_GATE_H

#include "net/socket.h"

/* Of a connection that has said something; `from` and `to` are its ends. */
struct gate_handler {
    void (*on_arrival)(void *context, int64_t id, const char *from, const char *to);
    void (*on_departure)(void *context, const char *from, const char *to);
};

struct gate {
    struct listener listener;
    TAILQ_HEAD(passages, passage) passages;
    size_t count;
    int64_t next_id;
    char *gcs; /* NULL until it is opened */
    bool is_open_to_all;
    const struct gate_handler *handler;
    void *context;
};

void gate_listen(struct gate *gate, int fd, const struct gate_handler *handler, void *context);

/* Drivers need only Ray's core. Others, such as `ray job submit`, may need what starts later. */
void gate_open_to_drivers(struct gate *gate, const char *gcs);
void gate_open_to_all(struct gate *gate);

/* Says whose a connection is. Another user's is closed, and the owner's is never pushed out. */
void gate_judge(struct gate *gate, int64_t id, bool is_owners, bool is_driver);

void gate_close(struct gate *gate);

#endif
