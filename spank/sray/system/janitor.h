/* A process that cleans up after one that was killed outright. It ends what that one started,
 * which it knows by a mark in their environment, and removes the folder. */
#ifndef SRAY_SYSTEM_JANITOR_H
#define SRAY_SYSTEM_JANITOR_H

#include "base/strv.h"

#define JANITOR_MARK "SRAY_OWNER"

struct janitor {
    int line; /* its standard input */
    char mark[17];
};

/* Call it before becoming a subreaper, so that the janitor is no descendant. Dies on failure. */
void janitor_hire(struct janitor *janitor, const char *folder);
void janitor_dismiss(struct janitor *janitor);

/* `sray _janitor FOLDER MARK` */
int janitor_main(int argc, char **argv);

#endif
