/*
 * Runs a program once for each line of standard input, with that line as its last argument, and
 * prints each run's output when it ends. A run that takes over an hour is killed.
 *
 *   cc -O2 run_programs.c $(pkg-config --cflags --libs cluster) -o run_programs
 *   ls *.dat | ./run_programs ./simulate --steps 1000
 */
#include <cluster.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int error)
{
    if (error)
        errx(EXIT_FAILURE, "%s", cluster_last_error());
}

static void submit_lines(cluster_t *cluster, cluster_queue_t *queue, const char **words, int last)
{
    cluster_opts_t *opts = cluster_opts_new();
    size_t room = 0;

    check(cluster_opts_timeout(opts, 3600));
    for (char *line = NULL;; line = NULL) {
        cluster_future_t *future;

        if (getline(&line, &room, stdin) < 0) {
            free(line);
            break;
        }
        line[strcspn(line, "\r\n")] = '\0';
        words[last] = line;
        check(cluster_exec(cluster, words, opts, &future));
        check(cluster_queue_add(queue, future, line));
    }
    cluster_opts_free(opts);
}

int main(int argc, char **argv)
{
    cluster_t *cluster;
    cluster_queue_t *queue;
    cluster_future_t *future;
    void *line;
    int failures = 0;

    if (argc < 2)
        errx(2, "usage: run_programs PROGRAM [ARGUMENT...] <LINES");
    check(cluster_init(NULL, &cluster));
    check(cluster_queue_new(cluster, &queue));

    /* The program's words move down by one, which leaves room for the line. */
    memmove(argv, argv + 1, (size_t)(argc - 1) * sizeof *argv);
    submit_lines(cluster, queue, (const char **)argv, argc - 1);
    while (cluster_queue_next(queue, CLUSTER_FOREVER, &future, &line) == 0) {
        const void *output;
        size_t size;

        if (cluster_get(future, &output, &size)) {
            warnx("%s: %s", (char *)line, cluster_error(future));
            failures++;
        } else if (fwrite(output, 1, size, stdout) != size) {
            err(EXIT_FAILURE, "standard output");
        }
        cluster_release(future);
        free(line);
    }
    cluster_queue_free(queue);
    check(cluster_finalize(cluster));
    return failures != 0;
}
