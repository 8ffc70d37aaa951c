/* A report (report.h) in words. Each call returns text to be freed. */
#ifndef SRAY_USAGE_SUMMARY_H
#define SRAY_USAGE_SUMMARY_H

#include "util/record.h"

/* "47%", or "unknown". */
char *summary_percent(const json_t *record, const char *key) NEVER_NULL;

/* "the CPUs of n2 and GPU 1 of n[1-2] stayed idle", or NULL. */
char *summary_idle(const json_t *report);

/* The line with which a cluster ends. */
char *summary_line(const json_t *report) NEVER_NULL;

/* That, with the advice and the last events, and safe for a terminal. */
char *summary_text(const json_t *report) NEVER_NULL;

/* Whether any node had a GPU. */
bool summary_has_gpus(const json_t *report);

#endif
