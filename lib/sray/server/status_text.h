/* A status record as a table for people, on stdout. */
#ifndef SRAY_SERVER_STATUS_TEXT_H
#define SRAY_SERVER_STATUS_TEXT_H

#include "util/record.h"

void status_print(const json_t *status);
void status_print_pools(const json_t *status);
void status_print_ports(const json_t *status);

#endif
