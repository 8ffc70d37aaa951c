/* A status record as a table for people, on stdout. */
#ifndef SRAY_SERVER_REPORT_H
#define SRAY_SERVER_REPORT_H

#include "util/record.h"

void report_status(const json_t *status);
void report_pools(const json_t *status);
void report_ports(const json_t *status);

#endif
