/* A process that cleans up after one that was killed outright. It ends what that one started,
 * which it knows by a mark in their environment, and removes the folder. */
#ifndef SRAY_AGENT_CLEANUP_H
#define SRAY_AGENT_CLEANUP_H

#include "util/strv.h"

#define CLEANUP_MARK "SRAY_OWNER"

struct cleanup {
    int line; /* its standard input */
    char mark[17];
};

/* Call it before becoming a subreaper, so that the cleanup process is no descendant. Dies on
 * failure. */
void cleanup_start(struct cleanup *cleanup, const char *folder);
void cleanup_cancel(struct cleanup *cleanup);

/* `sray _cleanup FOLDER MARK` */
int cleanup_main(int argc, char **argv);

#endif
