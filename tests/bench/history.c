/* The history of a week on 100 nodes with 8 GPUs each, and its report. Prints their sizes as JSON.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "usage/report.h"
#include "usage/report_file.h"
#include "util/message.h"

enum {
    NODES = 100,
    GPUS = 8,
    SAMPLE_EVERY_MS = 10000, /* as the core asks so many nodes */
    EVENT_EVERY_MS = 60000,
    WEEK_MS = 7 * 24 * 3600 * 1000,
};

static json_t *gpu_readings(void)
{
    json_t *gpus = list_new();

    for (int i = 0; i < GPUS; i++) {
        json_t *gpu = record_new();

        put_real(gpu, "percent", 12.5 * i);
        put_number(gpu, "memory_used", INT64_C(40) << 30);
        put_number(gpu, "memory", INT64_C(80) << 30);
        list_add(gpus, gpu);
    }
    return gpus;
}

static void live_a_week(struct history *history)
{
    static struct stay stays[NODES];
    json_auto_t *gpus = gpu_readings();
    AUTO_FREE char *long_line = format("%1000d", 0);

    for (int i = 0; i < NODES; i++) {
        AUTO_FREE char *name = format("n%d", i);

        history_add_node(history, &stays[i],
                         &(struct node_share){name, 64, GPUS, .memory = INT64_C(512) << 30});
    }
    for (int64_t now = SAMPLE_EVERY_MS; now <= WEEK_MS; now += SAMPLE_EVERY_MS) {
        struct message sample = {MESSAGE_SAMPLED,
                                 .sampled = {now % 639997, .memory = now << 9, .gpus = gpus}};

        for (int i = 0; i < NODES; i++)
            history_add_sample(history_at(history, now), &stays[i], &sample, false);
        if (now % EVENT_EVERY_MS == 0)
            history_add_event(history, "warning", NULL, long_line);
    }
}

int main(void)
{
    size_t before = mallinfo2().uordblks;
    struct history *history = history_new();
    json_auto_t *report = record_new();

    live_a_week(history);

    size_t held = mallinfo2().uordblks - before;
    report_put_history(report, history);

    AUTO_FREE char *json = report_file_text(report, true), *page = report_file_text(report, false);
    print("{\"history\": %zu, \"json\": %zu, \"page\": %zu}\n", held, strlen(json), strlen(page));
    history_free(history);
    return EXIT_SUCCESS;
}
