#ifndef SRAY_HARDWARE_SUMMARY_H
#define SRAY_HARDWARE_SUMMARY_H

#include <jansson.h>

/* Prints what was chosen on the nodes of a status record, and why. Like nodes share an entry. */
void hardware_print_summary(const json_t *nodes);

#endif
