/* The report: a record that `sray report --json` prints, and that users keep. sray-usage(7) lists
 * its fields, whose names and meanings are for good. What is not known is null. */
#ifndef SRAY_USAGE_REPORT_H
#define SRAY_USAGE_REPORT_H

#include "usage/history.h"

enum {
    REPORT_VERSION = 1
};

/* Adds "seconds", "usage", "nodes", "series", "events" and "events_dropped". */
void report_put_history(json_t *report, struct history *history);

#endif
