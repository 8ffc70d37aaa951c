/*
 * A libcluster program that a test steers while it changes the cluster. It follows the file
 * "commands", whose lines are a verb, a number and a word, and prints one answer for each.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cluster.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum {
    OBJECT_BYTES = 1 << 20,
    MAX_FUTURES = 1 << 18
};

static cluster_t *cluster;
static cluster_opts_t *opts;
static cluster_future_t *futures[MAX_FUTURES], *object, *python_call;
static size_t future_count;
static long last_task;
static cluster_actor_t actor;

static void check(int error)
{
    if (error)
        errx(1, "%s: %s", cluster_strerror(error), cluster_last_error());
}

/* Leaves a line in "runs", for the test to tell where and how often it ran. */
static int log_run(cluster_task_t *task, const void *arg)
{
    FILE *log = fopen("runs", "a");

    if (!log || fprintf(log, "%ld %s\n", *(const long *)arg, cluster_task_node(task)) < 0 ||
        fclose(log) != 0)
        return cluster_fail(task, 1, "cannot write to the log");
    return 0;
}

static int nothing(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

/* Short enough to be sent ahead. */
static int nap(cluster_task_t *task, const void *arg, size_t size)
{
    (void)size;
    usleep(300);
    return log_run(task, arg);
}

/* Runs until there is a file "open", or "open-NODE". */
static int hold(cluster_task_t *task, const void *arg, size_t size)
{
    char own[256];
    int error = log_run(task, arg);

    (void)size;
    (void)snprintf(own, sizeof own, "open-%s", cluster_task_node(task));
    while (!error && access("open", F_OK) != 0 && access(own, F_OK) != 0)
        usleep(50000);
    return error;
}

/* Returns its input, with one added to the first byte. */
static int step(cluster_task_t *task, const void *arg, size_t size)
{
    static char copy[OBJECT_BYTES];
    const void *input;

    if (cluster_task_input(task, 0, &input, &size) || size != sizeof copy)
        return cluster_fail(task, 1, "its input is missing");
    memcpy(copy, input, size);
    copy[0]++;
    return log_run(task, arg) || cluster_set_result(task, copy, size);
}

static int tell_node(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    return cluster_set_result(task, cluster_task_node(task), strlen(cluster_task_node(task)));
}

/* Each command returns a code, and may print its answer. */

static int do_needs(long amount, const char *resource)
{
    return cluster_opts_resource(opts, resource, (double)amount);
}

static int do_pin(long unused, const char *node)
{
    (void)unused;
    return cluster_opts_node(opts, *node ? node : NULL);
}

static int do_submit(long count, const char *name)
{
    int error = 0;

    while (!error && count-- && future_count < MAX_FUTURES) {
        last_task++;
        error = cluster_submit(cluster, name, &last_task, sizeof last_task, opts,
                               &futures[future_count]);
        future_count += !error;
    }
    return error;
}

/* Waits for all that was submitted. */
static int do_wait(long unused, const char *word)
{
    int error = 0;

    (void)unused, (void)word;
    for (size_t i = 0; i < future_count; i++) {
        if (!error)
            error = cluster_get(futures[i], NULL, NULL);
        cluster_release(futures[i]);
    }
    future_count = 0;
    return error;
}

static int do_map(long count, const char *name)
{
    static long items[1000];

    for (size_t i = 0; i < LENGTH(items); i++)
        items[i] = last_task + 1 + (long)i;
    last_task += count;
    return cluster_map(cluster, name, items, (size_t)count, sizeof *items, NULL, 0, opts);
}

/* Makes an object that starts with this byte. */
static int do_put(long first, const char *word)
{
    static char bytes[OBJECT_BYTES];

    (void)word;
    bytes[0] = (char)first;
    return cluster_put(cluster, bytes, sizeof bytes, &object);
}

/* Runs step() on the object. Prints how it starts, the result before this one, and this one. */
static int do_step(long unused, const char *word)
{
    static cluster_future_t *earlier;
    cluster_future_t *result;
    const void *bytes;

    (void)unused, (void)word;
    last_task++;
    check(cluster_opts_inputs(opts, &object, 1));
    check(cluster_submit(cluster, "step", &last_task, sizeof last_task, opts, &result));
    check(cluster_opts_inputs(opts, NULL, 0));

    cluster_future_t *shown[] = {object, earlier ? earlier : result, result};
    for (size_t i = 0; i < LENGTH(shown); i++) {
        check(cluster_get(shown[i], &bytes, NULL));
        printf("%d ", *(const char *)bytes);
    }
    earlier = result;
    return 0;
}

static int do_create(long restarts, const char *word)
{
    (void)word;
    check(cluster_opts_restarts(opts, (int)restarts));
    return cluster_actor_create(cluster, "actor", NULL, 0, opts, &actor);
}

static int print_result(cluster_future_t *future)
{
    const void *text;
    int error = cluster_get(future, &text, NULL);

    if (!error)
        printf("%s", (const char *)text);
    cluster_release(future);
    return error;
}

static int do_call(long unused, const char *word)
{
    cluster_future_t *future;
    int error = cluster_actor_call(cluster, actor, "node", NULL, 0, NULL, &future);

    (void)unused, (void)word;
    return error ? error : print_result(future);
}

static int do_destroy(long unused, const char *word)
{
    (void)unused, (void)word;
    return cluster_actor_destroy(cluster, actor);
}

static int do_python(long unused, const char *target)
{
    (void)unused;
    return cluster_python_json(cluster, target, "9", opts, &python_call);
}

/* Waits for the last Python call. */
static int do_result(long unused, const char *word)
{
    (void)unused, (void)word;
    return print_result(python_call);
}

static int do_nodes(long unused, const char *word)
{
    cluster_nodes_t *nodes;
    int error = cluster_nodes(cluster, &nodes);

    (void)unused, (void)word;
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++)
        printf("%s ", cluster_nodes_name(nodes, i));
    cluster_nodes_free(nodes);
    return error;
}

static void obey(const char *line)
{
    static const struct {
        const char *verb;
        int (*run)(long number, const char *word);
    } commands[] = {{"needs", do_needs},     {"pin", do_pin},       {"submit", do_submit},
                    {"wait", do_wait},       {"map", do_map},       {"put", do_put},
                    {"step", do_step},       {"create", do_create}, {"call", do_call},
                    {"destroy", do_destroy}, {"python", do_python}, {"result", do_result},
                    {"nodes", do_nodes}};
    char verb[32] = "", number[32] = "", word[128] = "";

    if (sscanf(line, "%31s %31s %127s", verb, number, word) < 1)
        errx(2, "an empty command");
    for (size_t i = 0; i < LENGTH(commands); i++) {
        if (strcmp(verb, commands[i].verb) != 0)
            continue;
        printf("ANSWER ");

        int error = commands[i].run(strtol(number, NULL, 10), word);
        if (error)
            printf("%d: %s", error, cluster_last_error());
        if (putchar('\n') == EOF || fflush(stdout) == EOF)
            err(1, "stdout");
        return;
    }
    errx(2, "no such command: %s", line);
}

int main(void)
{
    char line[256];

    check(cluster_register("nothing", nothing, NULL));
    check(cluster_register("nap", nap, NULL));
    check(cluster_register("hold", hold, NULL));
    check(cluster_register("step", step, NULL));
    check(cluster_register_actor("actor", nothing, NULL, NULL));
    check(cluster_register_method("actor", "node", tell_node));
    check(cluster_init(NULL, &cluster));
    opts = cluster_opts_new();
    check(cluster_opts_retries(opts, 0)); /* so that a task that is cut short shows */

    FILE *commands = fopen("commands", "r");
    if (!commands)
        err(1, "commands");
    for (;;) {
        if (!fgets(line, sizeof line, commands)) {
            clearerr(commands);
            usleep(20000);
        } else if (strcmp(line, "end\n") == 0) {
            return cluster_finalize(cluster);
        } else {
            obey(line);
        }
    }
}
