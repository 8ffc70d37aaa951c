/* CLUSTER_PROGRESS: a bar on a terminal, and occasional lines in a log. */
#ifndef CLUSTER_PROGRESS_DISPLAY_H
#define CLUSTER_PROGRESS_DISPLAY_H

#include "cluster/api/progress.h"

#include <stdint.h>

struct progress_display {
    bool is_on, is_terminal;
    bool has_open_line; /* a bar that is still to be written over */
    int64_t started_at, shown_at;
    size_t shown_finished, shown_total;
};

int progress_display_open(struct progress_display *display, int64_t now);
void progress_display_update(struct progress_display *display, const struct progress *progress,
                             int64_t now, bool is_last);

#endif
