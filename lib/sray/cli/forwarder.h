/* The login node's end of `sray forward`: a Unix socket that only this user can open. */
#ifndef SRAY_CLI_FORWARDER_H
#define SRAY_CLI_FORWARDER_H

#include "cli/target.h"
#include "util/socket.h"

struct forwarder {
    /* The owner sets these, and zeroes the rest. */
    const struct target *target;
    struct message request; /* a FORWARD */
    int browser_port;       /* on the user's own computer */

    char *path;
    struct listener listener;
    char *last_problem;
    int ending_signal;
    bool is_cluster_gone;
    int network_error; /* why, or 0 if it has ended */
};

/* Listens at `path`, or with NULL in a new private folder, until this process exits. The target
 * must have been asked with target_ask_and_stay. Takes over the process's signals. */
void forwarder_open(struct forwarder *forwarder, const char *path);

/* Connects to the server once. Returns why it cannot, to be freed, or NULL. */
char *forwarder_try(struct forwarder *forwarder);

/* Prints the ssh line, and the URL that ends with `page`. */
void forwarder_print_way_in(const struct forwarder *forwarder, const char *page);

/* Says so if the cluster has gone, and returns the exit status. */
int forwarder_report_end(const struct forwarder *forwarder);

/* Serves until a signal or the cluster's end, and returns the exit status. */
int forwarder_serve(struct forwarder *forwarder);

/* USER@HOST, for ssh; to be freed. */
char *login_destination(void) NEVER_NULL;

#endif
