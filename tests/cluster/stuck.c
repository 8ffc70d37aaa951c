/* A libcluster program that stays at work until the file "go-on" exists: an actor with a call that
 * waits behind another, and a map of which one item waits in another function than the rest. */
#include <cluster.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ITEMS = 50
};

static void check(int error)
{
    if (error) {
        (void)fprintf(stderr, "stuck: %s\n", cluster_last_error());
        exit(EXIT_FAILURE);
    }
}

/* A sleep that is cut short fails the task, so a look that disturbs it shows. */
__attribute__((noinline)) static int wait_as_usual(void)
{
    while (access("go-on", F_OK) != 0) {
        if (usleep(200000) != 0)
            return 1;
    }
    return 0;
}

__attribute__((noinline)) static int wait_oddly(void)
{
    return wait_as_usual() ? 2 : 0;
}

static int integrate(cluster_task_t *task, const void *arg, size_t size)
{
    int error = *(const int *)arg == 0 ? wait_oddly() : wait_as_usual();

    return error ? error : cluster_set_result(task, arg, size);
}

static int open_ledger(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 0;
}

int main(void)
{
    int items[ITEMS], results[ITEMS];
    cluster_future_t *calls[2];
    cluster_actor_t ledger;
    cluster_t *cluster;

    for (int i = 0; i < ITEMS; i++)
        items[i] = i;
    check(cluster_register("integrate", integrate, NULL));
    check(cluster_register_actor("ledger", open_ledger, NULL, NULL));
    check(cluster_register_method("ledger", "add", integrate));
    check(cluster_init(NULL, &cluster));
    check(cluster_actor_create(cluster, "ledger", NULL, 0, NULL, &ledger));
    for (int i = 0; i < 2; i++)
        check(cluster_actor_call(cluster, ledger, "add", &items[1], sizeof(int), NULL, &calls[i]));
    check(cluster_map(cluster, "integrate", items, ITEMS, sizeof(int), results, sizeof(int), NULL));
    for (int i = 0; i < 2; i++) {
        check(cluster_get(calls[i], &(const void *){0}, &(size_t){0}));
        cluster_release(calls[i]);
    }
    check(cluster_finalize(cluster));
    return puts("all done") < 0;
}
