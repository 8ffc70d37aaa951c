/* The text behind cluster_last_error(). */
#ifndef CLUSTER_ERROR_H
#define CLUSTER_ERROR_H

#include <cluster.h>

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Each records a message for this thread, and evaluates to the error code. */
#define fail(code, ...) (error_set(__VA_ARGS__), (code))
#define fail_memory() fail(CLUSTER_ENOMEM, "out of memory")
#define fail_null(argument) fail(CLUSTER_EINVAL, "%s: %s is NULL", __func__, argument)
#define fail_system(action) (error_set_errno(action), CLUSTER_ESYSTEM)

/* The arguments may include cluster_last_error(). */
void error_set(const char *format, ...) PRINTF_LIKE(1);
void error_set_errno(const char *action);

/* Returns 0 if `name` is 1 to CLUSTER_MAX_NAME bytes long. `what` is its noun in the message. */
int check_name(const char *name, const char *what);

/* Such as "SIGSEGV". */
const char *signal_name(int number);

#endif
