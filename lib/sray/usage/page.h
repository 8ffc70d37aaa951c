/* A report (report.h) as one HTML page that needs no other file, no network and no script. */
#ifndef SRAY_USAGE_PAGE_H
#define SRAY_USAGE_PAGE_H

#include "util/record.h"

/* To be freed. */
char *page_of_report(const json_t *report) NEVER_NULL;

#endif
