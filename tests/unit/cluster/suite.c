#include "suite.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    POLL_MS = 2
};

cluster_t *cluster;
static cluster_opts_t *current_opts;
static char scratch[200];

bool on_ray(void)
{
    return getenv("RAY_ADDRESS") != NULL;
}

void sleep_ms(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

void die_of(int signal_number)
{
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    (void)signal(signal_number, SIG_DFL);
    (void)raise(signal_number);
    abort();
}

struct mark mark_new(void)
{
    static int count;
    struct mark mark = {0};

    (void)snprintf(mark.path, sizeof mark.path, "%s/%d", scratch, count++);
    return mark;
}

long mark_add(const struct mark *mark)
{
    int fd = open(mark->path, O_WRONLY | O_APPEND | O_CREAT, 0600);

    if (fd < 0 || write(fd, ".", 1) != 1)
        abort();

    long count = lseek(fd, 0, SEEK_CUR);
    close(fd);
    return count;
}

long mark_count(const struct mark *mark)
{
    struct stat status;

    return stat(mark->path, &status) == 0 ? status.st_size : 0;
}

void mark_await(const struct mark *mark, long count)
{
    for (long ms = 0; mark_count(mark) < count; ms += POLL_MS) {
        if (ms > (long)PATIENCE * 1000) {
            (void)fprintf(stderr, "%ld marks of %ld came\n", mark_count(mark), count);
            abort();
        }
        sleep_ms(POLL_MS);
    }
}

static struct mark opener(const struct mark *mark)
{
    struct mark other = *mark;

    other.path[strlen(other.path)] = '+';
    return other;
}

void mark_open(const struct mark *mark)
{
    struct mark other = opener(mark);

    mark_add(&other);
}

void mark_await_open(const struct mark *mark)
{
    struct mark other = opener(mark);

    mark_await(&other, 1);
}

int return_long(cluster_task_t *task, long value)
{
    return cluster_set_result(task, &value, sizeof value);
}

static int echo(cluster_task_t *task, const void *arg, size_t size)
{
    if (!arg || (uintptr_t)arg % CLUSTER_ALIGNMENT)
        return cluster_fail(task, 1, "the argument is not aligned");
    return cluster_set_result(task, arg, size);
}

static int sum(cluster_task_t *task, const void *arg, size_t size)
{
    long total = size ? *(const long *)arg : 0;

    for (size_t i = 0; i < cluster_task_inputs(task); i++) {
        const void *data;

        if (cluster_task_input(task, i, &data, &size))
            return cluster_fail(task, 1, cluster_last_error());
        for (size_t n = 0; n < size / sizeof(long); n++)
            total += ((const long *)data)[n];
    }
    return return_long(task, total);
}

static int refuse(cluster_task_t *task, const void *arg, size_t size)
{
    if (size == sizeof(struct mark))
        mark_add(arg);
    return cluster_fail(task, 42, "as it was told to");
}

static int mark_task(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    return return_long(task, mark_add(arg));
}

static int hold(cluster_task_t *task, const void *arg, size_t size)
{
    int error = mark_task(task, arg, size);

    mark_await_open(arg);
    return error;
}

void suite_register(void)
{
    if (cluster_register("echo", echo, NULL) || cluster_register("sum", sum, NULL) ||
        cluster_register("refuse", refuse, NULL) || cluster_register("mark", mark_task, NULL) ||
        cluster_register("hold", hold, NULL))
        abort();
}

cluster_config_t *suite_config(void)
{
    cluster_config_t *config = cluster_config_new();

    assert_ok(cluster_config_resource(config, "CPU", CPUS));
    assert_ok(cluster_config_resource(config, "GPU", 2));
    assert_ok(cluster_config_resource(config, "licence", 2));
    return config;
}

int suite_start(void **state)
{
    cluster_config_t *config = suite_config();

    (void)state;
    /* On a cluster, the nodes share only the home folder. */
    (void)snprintf(scratch, sizeof scratch, "%s/marks.XXXXXX", on_ray() ? getenv("HOME") : "/tmp");
    assert_non_null(mkdtemp(scratch));
    if (!on_ray())
        assert_int_equal(setenv("CUDA_VISIBLE_DEVICES", "0,1", 1), 0);
    assert_ok(cluster_init(config, &cluster));
    cluster_config_free(config);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int suite_stop(void **state)
{
    (void)state;
    assert_ok(cluster_finalize(cluster));
    cluster_opts_free(current_opts);
    cluster = NULL;
    current_opts = NULL;
    return nftw(scratch, remove_entry, 4, FTW_DEPTH);
}

void check_code(int got, int code, const char *text, const char *file, int line)
{
    if (got == code && strstr(cluster_last_error(), text))
        return;
    print_error("wanted %d and \"%s\", but got %d and \"%s\"\n", code, text, got,
                cluster_last_error());
    _fail(file, line);
}

void check_failure(cluster_future_t *future, int code, const char *text, const char *file, int line)
{
    check_code(cluster_get_timed(future, PATIENCE, NULL, NULL), code, text, file, line);
    assert_non_null(strstr(cluster_error(future), text));
    cluster_release(future);
}

cluster_future_t *submit(const char *name, const void *arg, size_t size, const cluster_opts_t *opts)
{
    cluster_future_t *future;

    assert_ok(cluster_submit(cluster, name, arg, size, opts, &future));
    return future;
}

cluster_future_t *submit_long(const char *name, long arg, const cluster_opts_t *opts)
{
    return submit(name, &arg, sizeof arg, opts);
}

void take(cluster_future_t *future, void *result, size_t size)
{
    const void *data;
    size_t got;

    assert_ok(cluster_get_timed(future, PATIENCE, &data, &got));
    assert_int_equal(got, size);
    memcpy(result, data, size);
    cluster_release(future);
}

long take_long(cluster_future_t *future)
{
    long value;

    take(future, &value, sizeof value);
    return value;
}

cluster_opts_t *fresh_opts(void)
{
    cluster_opts_free(current_opts);
    current_opts = cluster_opts_new();
    assert_non_null(current_opts);
    return current_opts;
}

cluster_opts_t *with_input(cluster_future_t *input)
{
    assert_ok(cluster_opts_inputs(fresh_opts(), &input, 1));
    return current_opts;
}
