/* A libcluster program for the tests that watch one from outside. Its argument picks a scene. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <cluster.h>

#include <err.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define SMALL_WORKER_BYTES ((size_t)128 << 20)

static cluster_t *cluster;
static char setting[64]; /* the second argument, as this process got it */
static int early_pipe[2];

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

static cluster_future_t *submit(const char *name, long arg, const cluster_opts_t *opts)
{
    cluster_future_t *future;

    check(cluster_submit(cluster, name, &arg, sizeof arg, opts, &future));
    return future;
}

static void finish(cluster_future_t *future)
{
    check(cluster_get(future, NULL, NULL));
    cluster_release(future);
}

static double count_cpus(void)
{
    cluster_nodes_t *nodes;
    double cpus = 0;

    check(cluster_nodes(cluster, &nodes));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++)
        cpus += cluster_nodes_amount(nodes, i, "CPU");
    cluster_nodes_free(nodes);
    return cpus;
}

static int speak(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    (void)fprintf(stderr, "stderr of %s\n", cluster_task_node(task));
    printf("stdout of %s, with no newline;", cluster_task_node(task));
    return 0;
}

/* Runs a task on every node. */
static void scene_speak(void)
{
    cluster_opts_t *opts = cluster_opts_new();
    cluster_nodes_t *nodes;

    check(cluster_nodes(cluster, &nodes));
    for (size_t i = 0; i < cluster_nodes_count(nodes); i++) {
        check(cluster_opts_node(opts, cluster_nodes_name(nodes, i)));
        finish(submit("speak", 0, opts));
    }
    cluster_nodes_free(nodes);
    cluster_opts_free(opts);
}

static int hang(cluster_task_t *task, const void *arg, size_t size)
{
    cpu_set_t cpus;
    pid_t child = fork();

    (void)task, (void)arg, (void)size;
    if (child && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        printf("hanging %d %d %d on %d of %d\n", getppid(), getpid(), child, sched_getcpu(),
               CPU_COUNT(&cpus));
    for (;;)
        pause();
    return 0;
}

/* Fills every CPU with a task that never ends and has a child. Keeps a forked copy of itself. */
static void scene_hang(void)
{
    for (long i = (long)count_cpus(); i > 0; i--)
        cluster_release(submit("hang", 0, NULL));
    alarm(300); /* lest a test that is waiting for a task wait for ever */
    if (fork() == 0) {
        while (access("probe.end", F_OK) != 0)
            usleep(50000);
        _exit(0);
    }
    pause();
}

/* Leaves a line in a file, for the test to tell when and where it ran. */
static int nap(cluster_task_t *task, const void *arg, size_t size)
{
    double start = now();

    usleep(10000);

    FILE *log = fopen("naps", "a");
    if (!log ||
        fprintf(log, "C %f %f %s %d\n", start, now(), cluster_task_node(task), getpid()) < 0 ||
        fclose(log) != 0)
        return cluster_fail(task, 1, "cannot write to the log");
    return cluster_set_result(task, arg, size);
}

/* Keeps a deep queue until told to end, and checks each result. */
static void scene_busy(void)
{
    static cluster_future_t *ring[200];
    cluster_opts_t *opts = cluster_opts_new();
    long submitted = 0, checked = 0;

    check(cluster_opts_retries(opts, 100));
    do {
        while (submitted - checked < (long)LENGTH(ring) && access("probe.end", F_OK) != 0) {
            ring[submitted % (long)LENGTH(ring)] = submit("nap", submitted, opts);
            submitted++;
        }

        cluster_future_t *future = ring[checked % (long)LENGTH(ring)];
        const void *result;
        check(cluster_get(future, &result, NULL));
        if (*(const long *)result != checked)
            errx(1, "task %ld got the result of %ld", checked, *(const long *)result);
        cluster_release(future);
    } while (++checked < submitted);
    printf("checked %ld results, on %g CPUs at the end\n", checked, count_cpus());
    cluster_opts_free(opts);
}

static void scene_cpus(void)
{
    printf("%g\n", count_cpus());
}

/* Prints the heap that each queued task takes, beyond its argument. */
static void scene_million(void)
{
    enum {
        TASKS = 1000000
    };

    for (long i = (long)count_cpus(); i > 0; i--)
        cluster_release(submit("hang", 0, NULL));

    size_t before = mallinfo2().uordblks;
    for (long i = 0; i < TASKS; i++)
        cluster_release(submit("nap", i, NULL));
    (void)fprintf(stderr, "%zu\n", (mallinfo2().uordblks - before) / TASKS - sizeof(long));
}

static int measure(cluster_task_t *task, const void *arg, size_t size)
{
    if (((const char *)arg)[size - 1] != 'z')
        return cluster_fail(task, 1, "the last byte is wrong");
    return cluster_set_result(task, arg, size);
}

static void scene_huge(void)
{
    size_t size = ((size_t)1 << 31) + 5;
    char *bytes = calloc(1, size);
    cluster_future_t *future;
    const void *result;

    if (!bytes)
        err(1, "calloc");
    bytes[size - 1] = 'z';
    check(cluster_submit(cluster, "measure", bytes, size, NULL, &future));
    free(bytes);
    check(cluster_get(future, &result, &size));
    printf("%zu %c\n", size, ((const char *)result)[size - 1]);
    cluster_release(future);
}

static int gorge(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    while (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                -1, 0) != MAP_FAILED)
        continue;
    return cluster_fail(task, 1, "it was refused memory, and not killed");
}

/* Only for a job whose memory is confined. */
static void scene_gorge(void)
{
    finish(submit("gorge", 0, NULL));
}

/* Prints the signals that have a handler or are blocked. */
static void scene_signals(void)
{
    struct sigaction action;
    sigset_t blocked;

    finish(submit("nap", 0, NULL));
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        if (sigaction(number, NULL, &action) == 0 &&
            (action.sa_handler != SIG_DFL || sigismember(&blocked, number)))
            printf("%d\n", number);
    }
}

static int tell_setting(cluster_task_t *task, const void *arg, size_t size)
{
    (void)arg, (void)size;
    return cluster_set_result(task, setting, strlen(setting));
}

/* Prints a worker's argument, and whether a pipe ends when the driver closes it. */
static void scene_inheritance(void)
{
    cluster_future_t *future = submit("tell_setting", 0, NULL);
    struct pollfd end = {early_pipe[0], POLLIN, 0};
    const void *result;

    check(cluster_get(future, &result, NULL));
    close(early_pipe[1]);
    printf("%s %s\n", (const char *)result, poll(&end, 1, 0) == 1 ? "closed" : "held");
    cluster_release(future);
}

static void print_outcome(cluster_future_t *future)
{
    puts(cluster_get(future, NULL, NULL) ? cluster_error(future) : "done");
    cluster_release(future);
}

/* With PROBE_WORKERS=small, no worker has room for the first task's argument. */
static void scene_choke(void)
{
    char *large = calloc(1, SMALL_WORKER_BYTES);
    cluster_future_t *first, *second;

    check(cluster_submit(cluster, "measure", large, SMALL_WORKER_BYTES, NULL, &first));
    free(large);
    second = submit("tell_setting", 0, NULL);
    print_outcome(first);
    print_outcome(second);
}

/* Ray lists this resource, and lets no task ask for it. */
static void scene_refused(void)
{
    cluster_opts_t *opts = cluster_opts_new();
    cluster_future_t *call;

    check(cluster_opts_resource(opts, "object_store_memory", 1));
    print_outcome(submit("tell_setting", 0, opts));
    check(cluster_python_json(cluster, "math:sqrt", "4", opts, &call));
    print_outcome(call);
    print_outcome(submit("tell_setting", 0, NULL));
    cluster_opts_free(opts);
}

/* What PROBE_WORKERS asks of every process but the first, before it serves. */
static void misbehave(void)
{
    const char *how = getenv("PROBE_WORKERS");

    if (!how || mkdir("first", 0700) == 0)
        return;
    if (strcmp(how, "exit") == 0)
        exit(2);
    if (strcmp(how, "differ") == 0)
        check(cluster_register("extra", nap, NULL));
    else if (setrlimit(RLIMIT_DATA, &(struct rlimit){SMALL_WORKER_BYTES, SMALL_WORKER_BYTES}) < 0)
        err(1, "setrlimit");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"speak", scene_speak},
                  {"hang", scene_hang},
                  {"busy", scene_busy},
                  {"cpus", scene_cpus},
                  {"huge", scene_huge},
                  {"million", scene_million},
                  {"signals", scene_signals},
                  {"gorge", scene_gorge},
                  {"choke", scene_choke},
                  {"refused", scene_refused},
                  {"inheritance", scene_inheritance}};
    cluster_config_t *config = cluster_config_new();

    check(cluster_register("speak", speak, NULL));
    check(cluster_register("hang", hang, NULL));
    check(cluster_register("nap", nap, NULL));
    check(cluster_register("measure", measure, NULL));
    check(cluster_register("gorge", gorge, NULL));
    check(cluster_register("tell_setting", tell_setting, NULL));
    if (argc > 2) { /* as a program does that parses a list and opens its output */
        (void)snprintf(setting, sizeof setting, "%s", argv[2]);
        if (!strtok(argv[2], ",") || pipe(early_pipe) < 0)
            err(1, "%s", setting);
    }
    misbehave();
    check(cluster_config_bind(config, !getenv("PROBE_UNBOUND")));
    const char *cpus = getenv("PROBE_CPUS");
    if (cpus)
        check(cluster_config_resource(config, "CPU", strtod(cpus, NULL)));
    check(cluster_init(config, &cluster));
    cluster_config_free(config);
    for (size_t i = 0; argc >= 2 && i < LENGTH(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return cluster_finalize(cluster);
        }
    }
    errx(2, "no such scene");
}
