#ifndef SRAY_CHECK_DISPLAY_H
#define SRAY_CHECK_DISPLAY_H

#include <jansson.h>

/* Print, for people, the results of conduct_check and of allreduce_run. */
void check_print(const json_t *result);
void check_print_allreduce(const json_t *result);

#endif
