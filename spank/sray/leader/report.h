/* A status record as a table for people, on stdout. */
#ifndef SRAY_LEADER_REPORT_H
#define SRAY_LEADER_REPORT_H

#include "base/record.h"

void report_status(const json_t *status);
void report_ports(const json_t *status);

#endif
