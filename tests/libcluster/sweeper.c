/*
 * sweeper [NAME=VALUE...]: a map whose item i gives i * i + 1, with the options that a test names.
 * Each call adds a byte to the file "calls". It prints its code and how many results are right.
 */
#include <cluster.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **settings;
static FILE *log_file; /* it is never flushed */
static volatile long *volatile nowhere;

static const char *text(const char *name, const char *otherwise)
{
    for (char **word = settings; *word; word++) {
        if (strncmp(*word, name, strlen(name)) == 0 && (*word)[strlen(name)] == '=')
            return *word + strlen(name) + 1;
    }
    return otherwise;
}

static long number(const char *name, long otherwise)
{
    return text(name, NULL) ? strtol(text(name, ""), NULL, 10) : otherwise;
}

static void check(int error)
{
    if (error)
        errx(2, "%s", cluster_last_error());
}

/* NOLINTNEXTLINE(misc-no-recursion): it is to use up the stack */
static __attribute__((noinline)) long descend(long depth)
{
    volatile char frame[1024];

    frame[0] = 0;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static __attribute__((noinline)) long solve(long item)
{
    if (item == number("crash", -1))
        *nowhere = 1;
    while (item == number("hang", -1) && access("go-on", F_OK) < 0)
        (void)usleep(10000);
    (void)usleep((useconds_t)number("pause", 0));
    return item * item + 1 + descend(number("stack_kib", 0));
}

static int point(cluster_task_t *task, const void *arg, size_t size)
{
    int calls = open("calls", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    long item = *(const long *)arg;

    if (calls < 0 || write(calls, ".", 1) != 1 || close(calls) < 0)
        return 1;
    if (log_file && fprintf(log_file, "%ld\n", item) < 0)
        return 1;
    if (item == number("fail", -1))
        return cluster_fail(task, 1, "it does not converge");
    return cluster_set_result(task, &(long){solve(item)}, size);
}

int main(int argc, char **argv)
{
    cluster_t *cluster;
    cluster_future_t *input = NULL;

    (void)argc;
    settings = argv + 1;
    if (text("log", NULL) && !(log_file = fopen(text("log", ""), "ae")))
        err(2, "the log");
    check(cluster_register("point", point, NULL) || cluster_register("other", point, NULL));
    check(cluster_init(NULL, &cluster));

    size_t count = (size_t)number("count", 100), right = 0;
    long *items = calloc(count, sizeof *items), *results = calloc(count, sizeof *results);
    int *statuses = calloc(count, sizeof *statuses);
    cluster_opts_t *opts = cluster_opts_new();
    const char *data = text("input", NULL);

    if (!items || !results || !statuses)
        err(2, "calloc");
    for (size_t i = 0; i < count; i++)
        items[i] = (long)i + number("first", 0);
    if (data)
        check(cluster_put(cluster, data, strlen(data), &input) ||
              cluster_opts_inputs(opts, &input, 1));
    check(cluster_opts_statuses(opts, statuses) || cluster_opts_retries(opts, 0) ||
          cluster_opts_journal(opts, text("journal", NULL)) ||
          cluster_opts_timeout(opts, (double)number("timeout", -1)));

    int code = cluster_map(cluster, text("function", "point"), items, count, sizeof *items, results,
                           sizeof *results, opts);
    if (code)
        warnx("%s", cluster_last_error());
    for (size_t i = 0; i < count; i++)
        right += statuses[i] == 0 && results[i] == items[i] * items[i] + 1;
    printf("%d %zu\n", code, right);
    cluster_release(input);
    cluster_opts_free(opts);
    free(items);
    free(results);
    free(statuses);
    return cluster_finalize(cluster);
}
