/* What `sray doctor` has found: a list of records of "level", "topic", "text", and perhaps "fix"
 * and "node". */
#ifndef SRAY_CLI_DOCTOR_VERDICTS_H
#define SRAY_CLI_DOCTOR_VERDICTS_H

#include "util/record.h"

enum level {
    LEVEL_OK,
    LEVEL_WARNING, /* jobs run, but some will suffer */
    LEVEL_PROBLEM,
};

/* Returns the new record, which the list owns. */
json_t *verdict_add(json_t *verdicts, enum level level, const char *topic, const char *pattern, ...)
    PRINTF_LIKE(4) NEVER_NULL;
void verdict_set_fix(json_t *verdict, const char *pattern, ...) PRINTF_LIKE(2);

size_t verdicts_count(const json_t *verdicts, enum level level);

/* The report, topic by topic, with one entry for all the nodes that say the same. To be freed. */
char *verdicts_describe(const json_t *verdicts) NEVER_NULL;

#endif
