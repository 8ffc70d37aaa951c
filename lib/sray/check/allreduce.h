#ifndef SRAY_CHECK_ALLREDUCE_H
#define SRAY_CHECK_ALLREDUCE_H

#include "util/record.h"

/* Runs allreduce.py on the head of a cluster whose Ray is up. Returns its result, or a record with
 * only an "error". */
json_t *allreduce_run(const json_t *status) NEVER_NULL;

#endif
