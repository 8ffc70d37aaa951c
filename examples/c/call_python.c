/*
 * C tasks simulate random walks, and a Python function, in analysis.py, sums them up. Their
 * results go to it as inputs, so nothing waits until the end. It needs a Ray cluster.
 *
 *   cc -O2 call_python.c $(pkg-config --cflags --libs cluster) -o call_python
 *   srun --ray-cluster ./call_python
 */
#include <cluster.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    WALKS = 100,
    STEPS = 1000000
};

/* Its result is a number in text, which is JSON. */
static int walk(cluster_task_t *task, const void *arg, size_t size)
{
    unsigned short random_state[3] = {0x330e, *(const unsigned short *)arg, 0x5eed};
    long position = 0;
    char json[32];

    (void)size;
    for (long step = 0; step < STEPS; step++)
        position += erand48(random_state) < 0.5 ? -1 : 1;
    return cluster_set_result(task, json, (size_t)snprintf(json, sizeof json, "%ld", position));
}

static void check(int error)
{
    if (error) {
        (void)fprintf(stderr, "call_python: %s\n", cluster_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    cluster_future_t *walks[WALKS], *summary;
    cluster_t *cluster;
    const void *json;

    check(cluster_register("walk", walk, NULL));
    check(cluster_init(NULL, &cluster));
    for (size_t i = 0; i < WALKS; i++) {
        unsigned short seed = (unsigned short)i;

        check(cluster_submit(cluster, "walk", &seed, sizeof seed, NULL, &walks[i]));
    }

    cluster_opts_t *opts = cluster_opts_new();
    check(cluster_opts_inputs(opts, walks, WALKS));
    check(cluster_python_json(cluster, "analysis:summarize", "{\"digits\": 1}", opts, &summary));
    cluster_opts_free(opts);
    for (size_t i = 0; i < WALKS; i++)
        cluster_release(walks[i]);

    check(cluster_get(summary, &json, NULL));
    printf("Python says %s\n", (const char *)json);
    cluster_release(summary);
    check(cluster_finalize(cluster));
    return 0;
}
