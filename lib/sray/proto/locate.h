/* Finds a cluster by calling, side by side, every address where it could be. */
#ifndef SRAY_PROTO_LOCATE_H
#define SRAY_PROTO_LOCATE_H

#include "proto/channel.h"

/* For a cluster's step: it covers the whole job, or any will do. */
enum {
    STEP_WHOLE_JOB = -1,
    STEP_ANY = -2
};

/* For an address where the supervisor is known to be, though it may be swamped. */
enum {
    CALL_PATIENCE_MS = 30000
};

struct search {
    uint32_t job;
    int64_t step;
    struct strv addresses;
    int64_t patience_ms; /* for a port that takes the call and says nothing */
    int64_t persist_ms;  /* how long to keep calling while nothing is there */
    /* Puts in addresses that are costly to learn, if the first have not answered for a while. */
    void (*widen)(struct search *search);
    /* For when a port has sray's banner and the handshake fails: finds out how the site
     * authenticates, and the keys with these ids. Returns why it cannot, or NULL. May be NULL. */
    char *(*authenticate)(struct search *search, const struct strv *key_ids);
    int authentications;
};

struct finding {
    struct channel *channel; /* NULL if nothing was found; give it a handler before the loop runs */
    uint32_t job;            /* these four are from its greeting */
    int64_t step, protocol;
    json_t *forward;
    char *address;
    int others;    /* more clusters that answered a search for any */
    char *problem; /* the most telling failure, if nothing was found */
    bool is_forwarded;
};

/* Adds the control ports that the job could have on a host. */
void search_add_host(struct search *search, const char *ip, const char *site_range);

/* Runs the loop until it knows. Of several it takes the whole job's, or the earliest step's. A
 * joined job's greeting is followed to the cluster that it has joined. */
struct finding locate(struct search *search);

/* Frees all but the channel. */
void finding_clear(struct finding *finding);

#endif
