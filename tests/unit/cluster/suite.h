/*
 * What the tests of libcluster's public calls share. They run on local workers and, given
 * RAY_ADDRESS, on two nodes. Either way there are 4 CPUs, 2 GPUs and 2 of "licence" in all.
 */
#ifndef TESTS_CLUSTER_SUITE_H
#define TESTS_CLUSTER_SUITE_H

#include <cluster.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PATIENCE 120.0 /* seconds; only ever reached by a hang */

#define assert_ok(call) assert_code(call, 0, "")
/* The call gives this code, and cluster_last_error() has this text. */
#define assert_code(call, code, text) check_code(call, code, text, __FILE__, __LINE__)
/* The same of a future, which is then released. */
#define assert_fails(future, code, text) check_failure(future, code, text, __FILE__, __LINE__)

enum {
    CPUS = 4
};

/* A file by which tasks and the test signal to each other. It counts how often it was marked. */
struct mark {
    char path[256];
};

extern cluster_t *cluster;

/*
 * Registers these:
 *   echo   returns its argument
 *   sum    returns its argument plus its inputs, all of them longs
 *   refuse fails with the code 42
 *   mark   marks its argument
 *   hold   marks its argument, and runs until that is opened
 */
void suite_register(void);
int suite_start(void **state);
int suite_stop(void **state);
cluster_config_t *suite_config(void);
bool on_ray(void);

void check_code(int got, int code, const char *text, const char *file, int line);
void check_failure(cluster_future_t *future, int code, const char *text, const char *file,
                   int line);

cluster_future_t *submit(const char *name, const void *arg, size_t size,
                         const cluster_opts_t *opts);
cluster_future_t *submit_long(const char *name, long arg, const cluster_opts_t *opts);
/* Each waits, and releases the future. */
long take_long(cluster_future_t *future);
void take(cluster_future_t *future, void *result, size_t size);

/* Options that last until the next call. */
cluster_opts_t *fresh_opts(void);
cluster_opts_t *with_input(cluster_future_t *input);

struct mark mark_new(void);
/* Returns how often it has been marked, this time included. */
long mark_add(const struct mark *mark);
long mark_count(const struct mark *mark);
void mark_await(const struct mark *mark, long count);
void mark_open(const struct mark *mark);
void mark_await_open(const struct mark *mark);

int return_long(cluster_task_t *task, long value);
void sleep_ms(long ms);
/* Dies of this signal, whatever a sanitizer would do with it. */
_Noreturn void die_of(int signal_number);

#endif
