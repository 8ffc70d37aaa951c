/* The Ray labels by which tasks can ask for hardware. */
#ifndef SRAY_HARDWARE_LABELS_H
#define SRAY_HARDWARE_LABELS_H

#include <jansson.h>

/* A new record of labels for the node of a hardware report. */
json_t *labels_for(const json_t *report);

#endif
