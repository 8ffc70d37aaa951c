#ifndef SRAY_USAGE_REPORT_FILE_H
#define SRAY_USAGE_REPORT_FILE_H

#include "util/record.h"

/* The report as JSON or as a page, to be freed. */
char *report_file_text(const json_t *report, bool as_json) NEVER_NULL;

/* Why a report could not be written at that path, to be freed; or NULL. */
char *report_file_objection(const char *path);

/* Replaces the file at once, so that it is always whole. Returns why not, to be freed, or NULL. */
char *report_file_write(const char *path, const json_t *report, bool as_json);

#endif
