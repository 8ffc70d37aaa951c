/*
 * Task graphs with large results, and recursions, for the tests and the benchmark.
 *
 *   graphs [pure] stencil BLOCKS MIB_EACH STEPS   each block needs itself and its neighbours' edges
 *   graphs [pure] shuffle MIB PARTS whole|split|outputs   a range partition of keys, all to all
 *   graphs [pure] reduce PARTS MIB_EACH           a binary tree of sums
 *   graphs [pure] collect PARTS MIB_EACH          the driver reads every result, in turn
 *   graphs paths NODE MIB                         each way to hand data to a task on the same node
 *   graphs [inline] fibonacci N                   fork and join
 *   graphs [inline] quadrature DEPTH nested|driver   a narrow recursion, split by tasks or not
 *
 * Each checks its result, and prints a line of JSON that has what crossed this node's network.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cluster.h>

#include <err.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stencil.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define MIB (1 << 20)
#define ODD UINT64_C(0x9e3779b97f4a7c15) /* key i is i * ODD */

enum {
    MOST_PARTS = 1024
};

struct part {
    uint64_t index, parts, cells;
};

static cluster_t *cluster;
static cluster_opts_t *opts;
static char **words;
static long processes; /* that have run a task, where a scene counts them */

static void check(int error)
{
    if (error)
        errx(1, "%s: %s", cluster_strerror(error), cluster_last_error());
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Received plus sent, on every interface but the loopback. */
static double network_mib(void)
{
    FILE *file = fopen("/proc/net/dev", "r");
    char line[512], *at;
    double bytes = 0;

    while (file && fgets(line, sizeof line, file)) {
        at = strstr(line, " lo:") ? NULL : strchr(line, ':');
        for (int column = 0; at && column <= 8; column++) {
            double figure = strtod(at + 1, &at);

            bytes += column % 8 == 0 ? figure : 0;
        }
    }
    if (!file || fclose(file))
        err(1, "/proc/net/dev");
    return bytes / MIB;
}

static uint64_t number(int word)
{
    return strtoull(words[word], NULL, 10);
}

static uint64_t count_of_parts(int word)
{
    if (number(word) == 0 || number(word) > MOST_PARTS)
        errx(2, "give 1 to %d parts", MOST_PARTS);
    return number(word);
}

static uint64_t cells_in(int word)
{
    return (uint64_t)(strtod(words[word], NULL) * MIB / sizeof(uint64_t));
}

static cluster_future_t *after(cluster_t *where, const char *name, const void *arg, size_t size,
                               cluster_future_t *const *inputs, size_t count)
{
    cluster_future_t *future;

    check(cluster_opts_inputs(opts, inputs, count));
    check(cluster_submit(where, name, arg, size, opts, &future));
    return future;
}

static void release_all(cluster_future_t **futures, size_t count)
{
    while (count)
        cluster_release(futures[--count]);
}

static void take(cluster_future_t *future, void *result, size_t size)
{
    const void *data;

    check(cluster_get(future, size ? &data : NULL, NULL));
    if (size)
        memcpy(result, data, size);
    cluster_release(future);
}

static const uint64_t *input(cluster_task_t *task, size_t index, size_t *cells)
{
    const void *data;

    check(cluster_task_input(task, index, &data, cells));
    *cells /= sizeof(uint64_t);
    return data;
}

/* ---- Stencil ---- */

static int fill(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part part = *(const struct part *)arg;
    uint64_t *out = cluster_result_buffer(task, part.cells * sizeof *out);

    (void)size;
    for (uint64_t i = 0; out && i < part.cells; i++)
        out[i] = part.index * part.cells + i;
    return 0;
}

static int edges(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *cells = input(task, 0, &size);

    (void)arg;
    return cluster_set_result(task, (uint64_t[]){cells[0], cells[size - 1]}, 2 * sizeof *cells);
}

static int step(cluster_task_t *task, const void *arg, size_t size)
{
    size_t n;
    const uint64_t *left = input(task, 0, &size), *in = input(task, 1, &n),
                   *right = input(task, 2, &size);
    uint64_t *out = cluster_result_buffer(task, n * sizeof *out);

    (void)arg;
    if (out)
        stencil_step(out, in, n, left[1], right[0]);
    return 0;
}

static int total(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *cells = input(task, 0, &size);
    uint64_t sum = 0;

    (void)arg;
    for (size_t i = 0; i < size; i++)
        sum += cells[i];
    return cluster_set_result(task, &sum, sizeof sum);
}

static bool stencil(void)
{
    static cluster_future_t *block[MOST_PARTS], *edge[MOST_PARTS];
    uint64_t blocks = count_of_parts(0), cells = cells_in(1), n = blocks * cells;
    uint64_t expected = n * (n - 1) / 2, sum;

    for (uint64_t b = 0; b < blocks; b++)
        block[b] =
            after(cluster, "fill", &(struct part){b, blocks, cells}, sizeof(struct part), NULL, 0);
    for (uint64_t steps = number(2); steps; steps--, expected *= 3) {
        for (uint64_t b = 0; b < blocks; b++)
            edge[b] = after(cluster, "edges", NULL, 0, &block[b], 1);
        for (uint64_t b = 0; b < blocks; b++) {
            cluster_future_t *inputs[] = {edge[(b + blocks - 1) % blocks], block[b],
                                          edge[(b + 1) % blocks]};

            block[b] = after(cluster, "step", NULL, 0, inputs, LENGTH(inputs));
            cluster_release(inputs[1]);
        }
        release_all(edge, blocks);
    }
    for (uint64_t b = 0; b < blocks; b++)
        edge[b] = after(cluster, "total", NULL, 0, &block[b], 1);
    release_all(block, blocks);
    for (uint64_t b = 0; b < blocks; b++, expected -= sum)
        take(edge[b], &sum, sizeof sum);
    return expected == 0;
}

/* ---- Shuffle ---- */

static uint64_t bucket(uint64_t key, uint64_t parts)
{
    return (key >> 32) * parts >> 32;
}

static int make_keys(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part part = *(const struct part *)arg;
    uint64_t *keys = cluster_result_buffer(task, part.cells * sizeof *keys);

    (void)size;
    for (uint64_t i = 0; keys && i < part.cells; i++)
        keys[i] = (part.index * part.cells + i) * ODD;
    return 0;
}

/* The same keys, with each bucket as a result of its own. */
static int make_buckets(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part part = *(const struct part *)arg;
    uint64_t counts[MOST_PARTS] = {0}, *out[MOST_PARTS], first = part.index * part.cells;

    (void)size;
    for (uint64_t i = first; i < first + part.cells; i++)
        counts[bucket(i * ODD, part.parts)]++;
    for (uint64_t b = 0; b < part.parts; b++) {
        if (!(out[b] = cluster_output_buffer(task, b, counts[b] * sizeof(uint64_t))))
            return 1;
    }
    for (uint64_t i = first; part.parts && i < first + part.cells; i++)
        *out[bucket(i * ODD, part.parts)]++ =
            i * ODD; /* NOLINT(clang-analyzer-core.*): all are set */
    return 0;
}

/* Returns how many keys of the part's bucket the inputs have, and copies them if `out` is given. */
static size_t select_keys(cluster_task_t *task, struct part part, uint64_t *out)
{
    size_t found = 0, count;

    for (size_t i = 0; i < cluster_task_inputs(task); i++) {
        const uint64_t *keys = input(task, i, &count);

        for (size_t k = 0, end = count; k < end; k++) {
            if (bucket(keys[k], part.parts) == part.index && (found++, out))
                out[found - 1] = keys[k];
        }
    }
    return found;
}

static int gather(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part *part = arg;

    (void)size;
    select_keys(task, *part,
                cluster_result_buffer(task, select_keys(task, *part, NULL) * sizeof(uint64_t)));
    return 0;
}

static int summarize(cluster_task_t *task, const void *arg, size_t size)
{
    const struct part *part = arg;
    const uint64_t *keys = input(task, 0, &size);
    uint64_t sum = 0;

    for (size_t k = 0; k < size; k++) {
        if (bucket(keys[k], part->parts) != part->index)
            return cluster_fail(task, 1, "a key is in the wrong bucket");
        sum += keys[k];
    }
    return cluster_set_result(task, (uint64_t[]){size, sum}, 2 * sizeof sum);
}

static bool shuffle(void)
{
    static cluster_future_t *made[MOST_PARTS], *pieces[MOST_PARTS], *summaries[MOST_PARTS];
    uint64_t parts = count_of_parts(1), keys = cells_in(0) / parts, n = parts * keys;
    uint64_t count = 0, sum = 0, summary[2];
    bool is_whole = strcmp(words[2], "whole") == 0, has_outputs = strcmp(words[2], "outputs") == 0;

    check(cluster_opts_outputs(opts, has_outputs ? parts : 1));
    for (uint64_t m = 0; m < parts; m++)
        made[m] = after(cluster, has_outputs ? "make_buckets" : "make_keys",
                        &(struct part){m, parts, keys}, sizeof(struct part), NULL, 0);
    check(cluster_opts_outputs(opts, 1));
    for (uint64_t r = 0; r < parts; r++) {
        struct part part = {r, parts, keys};

        for (uint64_t m = 0; !is_whole && m < parts; m++) {
            if (has_outputs)
                check(cluster_output(made[m], r, &pieces[m]));
            else
                pieces[m] = after(cluster, "gather", &part, sizeof part, &made[m], 1);
        }

        cluster_future_t *gathered =
            after(cluster, "gather", &part, sizeof part, is_whole ? made : pieces, parts);
        summaries[r] = after(cluster, "summarize", &part, sizeof part, &gathered, 1);
        cluster_release(gathered);
        release_all(pieces, is_whole ? 0 : parts);
    }
    release_all(made, parts);
    for (uint64_t r = 0; r < parts; r++, count += summary[0], sum += summary[1])
        take(summaries[r], summary, sizeof summary);
    return count == n && sum == n * (n - 1) / 2 * ODD;
}

/* ---- Reduce ---- */

static int add(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *a = input(task, 0, &size), *b = input(task, 1, &size);
    uint64_t *out = cluster_result_buffer(task, size * sizeof *out);

    (void)arg;
    for (size_t i = 0, end = size; out && i < end; i++)
        out[i] = a[i] + b[i];
    return 0;
}

static cluster_future_t *tree(uint64_t parts, uint64_t cells)
{
    if (parts == 1)
        return after(cluster, "fill", &(struct part){0, 1, cells}, sizeof(struct part), NULL, 0);

    cluster_future_t *first = tree(parts / 2, cells),
                     *halves[] = {first, tree(parts - parts / 2, cells)};
    cluster_future_t *sum = after(cluster, "add", NULL, 0, halves, 2);
    release_all(halves, 2);
    return sum;
}

static bool reduce(void)
{
    cluster_future_t *root = tree(count_of_parts(0), cells_in(1));
    uint64_t parts = number(0), cells = cells_in(1), right = 0;
    const void *sums;

    check(cluster_get(root, &sums, NULL));
    for (uint64_t i = 0; i < cells; i++)
        right += ((const uint64_t *)sums)[i] == i * parts;
    cluster_release(root);
    return right == cells;
}

/* ---- Collect ---- */

static bool collect(void)
{
    static cluster_future_t *part[MOST_PARTS];
    uint64_t parts = count_of_parts(0), cells = cells_in(1), right = 0;

    for (uint64_t i = 0; i < parts; i++)
        part[i] =
            after(cluster, "fill", &(struct part){i, parts, cells}, sizeof(struct part), NULL, 0);
    for (uint64_t i = 0; i < parts; i++) {
        const void *data;

        check(cluster_get(part[i], &data, NULL));
        right += ((const uint64_t *)data)[cells - 1] == (i + 1) * cells - 1;
        cluster_release(part[i]);
    }
    return right == parts;
}

/* ---- Paths ---- */

static int consume(cluster_task_t *task, const void *arg, size_t size)
{
    const uint64_t *cells = size ? arg : input(task, 0, &size);
    uint64_t last = cells_in(1) - 1;

    return cells[0] != 0 || cells[last] != last;
}

static int construct(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

static uint64_t *counting(void)
{
    uint64_t count = cells_in(1), *cells = malloc(count * sizeof *cells);

    if (!cells)
        err(1, "malloc");
    for (uint64_t i = 0; i < count; i++)
        cells[i] = i;
    return cells;
}

/* Hands data to a child as an object and as an argument, to an actor, and reads a child's result.
 */
static int hand_over(cluster_task_t *task, const void *arg, size_t size)
{
    cluster_t *own = cluster_task_cluster(task);
    uint64_t *cells = counting(), first;
    cluster_future_t *future;

    size = cells_in(1) * sizeof *cells;
    check(cluster_opts_node(opts, words[0]));
    check(cluster_put(own, cells, size, &future));
    take(after(own, "consume", NULL, 0, &future, 1), NULL, 0);
    take(future, NULL, 0);
    take(after(own, "consume", cells, size, NULL, 0), NULL, 0);
    check(cluster_actor_call(own, *(const cluster_actor_t *)arg, "consume", cells, size, NULL,
                             &future));
    take(future, NULL, 0);
    take(after(own, "fill", &(struct part){1, 1, cells_in(1)}, sizeof(struct part), NULL, 0),
         &first, sizeof first);
    free(cells);
    return first != cells_in(1);
}

static void consume_often(cluster_future_t *data)
{
    for (int i = 0; i < 8; i++)
        take(after(cluster, "consume", NULL, 0, &data, 1), NULL, 0);
    cluster_release(data);
}

/* Only the driver's own object has to cross its node's network, and only once. */
static bool paths(void)
{
    uint64_t *cells = counting();
    cluster_future_t *object;
    cluster_actor_t actor;

    check(cluster_opts_node(opts, words[0]));
    check(cluster_opts_cpus(opts, 0) ||
          cluster_actor_create(cluster, "sink", NULL, 0, opts, &actor));
    check(cluster_opts_cpus(opts, 1));
    take(after(cluster, "hand_over", &actor, sizeof actor, NULL, 0), NULL, 0);
    consume_often(
        after(cluster, "fill", &(struct part){0, 1, cells_in(1)}, sizeof(struct part), NULL, 0));
    check(cluster_put(cluster, cells, cells_in(1) * sizeof *cells, &object));
    consume_often(object);
    free(cells);
    return true;
}

/* ---- Recursions ---- */

struct count {
    long value, processes; /* the second counts those for which this was the first task */
};

static int fibonacci_task(cluster_task_t *task, const void *arg, size_t size)
{
    static bool has_run;
    long n = *(const long *)arg;
    struct count own = {n < 2 ? n : 0, !has_run}, part;
    cluster_future_t *children[2];

    has_run = true;
    for (long i = 0; n >= 2 && i < 2; i++)
        children[i] =
            after(cluster_task_cluster(task), "fibonacci", &(long){n - 1 - i}, size, NULL, 0);
    for (long i = 0; n >= 2 && i < 2; i++, own.value += part.value, own.processes += part.processes)
        take(children[i], &part, sizeof part);
    return cluster_set_result(task, &own, sizeof own);
}

static bool fibonacci(void)
{
    long n = (long)number(0), a = 0, b = 1;
    struct count count;

    take(after(cluster, "fibonacci", &n, sizeof n, NULL, 0), &count, sizeof count);
    while (n--) {
        b += a;
        a = b - a;
    }
    processes = count.processes;
    return count.value == a;
}

struct span {
    double from, to;
    long depth, is_nested;
};

static double simpson(double from, double to)
{
    return (to - from) / 6 * (sqrt(from) + 4 * sqrt((from + to) / 2) + sqrt(to));
}

static double split(cluster_t *where, struct span span)
{
    double middle = (span.from + span.to) / 2, area = 0, part;
    struct span halves[] = {{span.from, middle, span.depth - 1, span.is_nested},
                            {middle, span.to, span.depth - 1, span.is_nested}};
    cluster_future_t *futures[2];

    for (int i = 0; i < 2; i++)
        futures[i] = after(where, "integrate", &halves[i], sizeof span, NULL, 0);
    for (int i = 0; i < 2; i++) {
        take(futures[i], &part, sizeof part);
        area += isnan(part) ? split(where, halves[i]) : part;
    }
    return area;
}

/* NaN asks the driver to split the span. */
static int integrate(cluster_task_t *task, const void *arg, size_t size)
{
    const struct span *span = arg;
    double middle = (span->from + span->to) / 2,
           area = simpson(span->from, middle) + simpson(middle, span->to);

    (void)size;
    if (span->depth && fabs(area - simpson(span->from, span->to)) > 1e-7 * (span->to - span->from))
        area = span->is_nested ? split(cluster_task_cluster(task), *span) : NAN;
    return cluster_set_result(task, &area, sizeof area);
}

static bool quadrature(void)
{
    return fabs(split(cluster,
                      (struct span){0, 1, (long)number(0), strcmp(words[1], "nested") == 0}) -
                2.0 / 3) < 1e-5;
}

static void register_all(void)
{
    static const struct {
        const char *name;
        cluster_fn run;
    } tasks[] = {{"fill", fill},          {"edges", edges},         {"step", step},
                 {"total", total},        {"make_keys", make_keys}, {"make_buckets", make_buckets},
                 {"gather", gather},      {"summarize", summarize}, {"add", add},
                 {"consume", consume},    {"hand_over", hand_over}, {"fibonacci", fibonacci_task},
                 {"integrate", integrate}};

    for (size_t i = 0; i < LENGTH(tasks); i++)
        check(cluster_register(tasks[i].name, tasks[i].run, NULL));
    check(cluster_register_actor("sink", construct, NULL, NULL));
    check(cluster_register_method("sink", "consume", consume));
}

/* getrusage() would also count the program that this process was before its exec. */
static long peak_mib(void)
{
    FILE *file = fopen("/proc/self/status", "r");
    char line[512];
    long kib = -1;

    while (file && fgets(line, sizeof line, file))
        kib = strncmp(line, "VmHWM:", 6) == 0 ? strtol(line + 6, NULL, 10) : kib;
    if (!file || fclose(file) || kib < 0)
        errx(1, "cannot read /proc/self/status");
    return kib / 1024;
}

/* The time includes starting the workers, except for the first one of a quadrature. */
static int play(bool (*scene)(void))
{
    double area;

    check(cluster_init(NULL, &cluster));
    if (scene == quadrature)
        take(after(cluster, "integrate", &(struct span){0, 1, 0, 0}, sizeof(struct span), NULL, 0),
             &area, sizeof area);

    double network = network_mib(), start = now();
    if (!scene())
        errx(1, "the result is wrong");
    printf(
        "RESULT {\"seconds\": %f, \"network_mib\": %f, \"driver_mib\": %ld, \"processes\": %ld}\n",
        now() - start, network_mib() - network, peak_mib(), processes);
    return cluster_finalize(cluster);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int words;
        bool (*play)(void);
    } scenes[] = {{"stencil", 3, stencil},      {"shuffle", 3, shuffle},
                  {"reduce", 2, reduce},        {"collect", 2, collect},
                  {"paths", 2, paths},          {"fibonacci", 1, fibonacci},
                  {"quadrature", 2, quadrature}};
    bool is_pure = argc > 1 && strcmp(argv[1], "pure") == 0,
         is_inline = argc > 1 && strcmp(argv[1], "inline") == 0;
    int first = 2 + (is_pure || is_inline);

    opts = cluster_opts_new();
    check(cluster_opts_pure(opts, is_pure) || cluster_opts_inline(opts, is_inline));
    register_all();
    for (size_t i = 0; i < LENGTH(scenes); i++) {
        if (argc == first + scenes[i].words && strcmp(argv[first - 1], scenes[i].name) == 0) {
            words = argv + first;
            return play(scenes[i].play);
        }
    }
    errx(2, "usage: see the top of graphs.c");
}
