#include "usage/history.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    CLUSTER_BINS = 480,
    NODE_BINS = 48,
    EVENTS_MAX = 1000,
    EVENT_TEXT_MAX = 600,
    BUSY_GPU_PERCENT = 1,
};

#define BUSY_CPUS 0.25 /* an idle Ray takes well under a tenth of one */

#define RAISE(peak, value) ((peak) = (value) > (peak) ? (value) : (peak))

static struct sampled sampled_new(size_t bins)
{
    return (struct sampled){series_new(bins), series_new(bins)};
}

static void sampled_clear(struct sampled *sampled)
{
    free(sampled->used.sums);
    free(sampled->measured.sums);
}

struct history *history_new(void)
{
    struct history *history = allocate(sizeof(*history));

    for (size_t i = 0; i < LEVEL_COUNT; i++)
        history->level_series[i] = series_new(CLUSTER_BINS);
    history->cpus = sampled_new(CLUSTER_BINS);
    history->gpus = sampled_new(CLUSTER_BINS);
    history->memory = sampled_new(CLUSTER_BINS);
    history->gpu_memory = sampled_new(CLUSTER_BINS);
    history->node_index = record_new();
    history->events = list_new();
    return history;
}

void history_free(struct history *history)
{
    for (size_t i = 0; i < history->node_count; i++) {
        struct node_history *node = history->nodes[i];

        sampled_clear(&node->cpus);
        sampled_clear(&node->gpus);
        free((char *)node->share.name);
        free(node->each_gpu);
        free(node);
    }
    for (size_t i = 0; i < LEVEL_COUNT; i++)
        free(history->level_series[i].sums);
    sampled_clear(&history->cpus);
    sampled_clear(&history->gpus);
    sampled_clear(&history->memory);
    sampled_clear(&history->gpu_memory);
    json_decref(history->node_index);
    json_decref(history->events);
    free(history->nodes);
    free(history);
}

struct history *history_at(struct history *history, int64_t now)
{
    for (size_t i = 0; i < LEVEL_COUNT; i++)
        series_add(&history->level_series[i], history->now, now, history->levels[i]);
    RAISE(history->now, now);
    return history;
}

void history_add_event(struct history *history, const char *kind, const char *node,
                       const char *text)
{
    json_t *event = record_new();

    put_number(event, "seconds", history->now / 1000);
    put_text(event, "kind", kind);
    put_text_or_null(event, "node", node);
    put_textf(event, "text", "%.*s", EVENT_TEXT_MAX, text);
    if (json_array_size(history->events) == EVENTS_MAX)
        history->events_dropped += json_array_remove(history->events, EVENTS_MAX / 2) == 0;
    list_add(history->events, event);
}

static void add_node_event(struct history *history, const struct stay *stay, const char *kind,
                           const char *what)
{
    AUTO_FREE char *text = format("%s %s", stay->node->share.name, what);

    history_add_event(history, kind, stay->node->share.name, text);
}

/* ---- Nodes come and go ---- */

static struct node_history *node_with(struct history *history, const struct node_share *share)
{
    AUTO_FREE char *key = format("%s %" PRId64 " %" PRId64 " %" PRId64 " %d", share->name,
                                 share->cpus, share->gpus, share->memory, share->is_added);

    if (is_known(history->node_index, key))
        return history->nodes[get_number(history->node_index, key)];

    struct node_history *node = allocate(sizeof(*node));
    *node =
        (struct node_history){*share, .cpus = sampled_new(NODE_BINS),
                              .each_gpu = allocate((size_t)share->gpus * sizeof(*node->each_gpu))};
    node->share.name = copy(share->name);
    if (share->gpus > 0)
        node->gpus = sampled_new(NODE_BINS);
    put_number(history->node_index, key, (int64_t)history->node_count);
    history->nodes = reallocate(history->nodes, history->node_count + 1, sizeof(void *));
    history->nodes[history->node_count++] = node;
    return node;
}

static void count_node(struct history *history, struct node_history *node, int change)
{
    node->present += change;
    node->present_ms -= change * history->now;
    history->levels[LEVEL_NODES] += change;
    history->levels[LEVEL_HAS_NODES] = history->levels[LEVEL_NODES] > 0;
    history->levels[LEVEL_CPUS] += (double)(change * node->share.cpus);
    history->levels[LEVEL_GPUS] += (double)(change * node->share.gpus);
    history->levels[LEVEL_MEMORY] += (double)(change * node->share.memory);
}

void history_add_node(struct history *history, struct stay *stay, const struct node_share *share)
{
    *stay = (struct stay){node_with(history, share), .sampled_at = history->now};
    count_node(history, stay->node, 1);
}

static void set_spilled(struct history *history, struct stay *stay, int64_t spilled)
{
    if (spilled > 0 && !stay->has_spilled)
        add_node_event(history, stay, "spill", "began to spill objects to disk");
    stay->has_spilled |= spilled > 0;
    RAISE(stay->node->peak_spilled, spilled);
    if (stay->is_over)
        return;
    history->levels[LEVEL_SPILLED] += (double)(spilled - stay->spilled);
    stay->spilled = spilled;
}

void history_remove_node(struct history *history, struct stay *stay, bool is_lost)
{
    if (!stay->node || stay->is_over)
        return;
    if (is_lost)
        add_node_event(history, stay, "lost", "was lost");
    history_set_reserved(history, stay, NULL);
    set_spilled(history, stay, 0);
    count_node(history, stay->node, -1);
    stay->node->was_lost |= is_lost;
    stay->is_over = true;
}

/* ---- What they use ---- */

void history_set_waiting(struct history *history, bool has_waiting_work)
{
    history->levels[LEVEL_RAY_IS_SEEN] = 1;
    history->levels[LEVEL_WORK_WAITS] = has_waiting_work;
}

void history_set_reserved(struct history *history, struct stay *stay, const json_t *reserved)
{
    double cpus = get_real(reserved, "cpus"), gpus = get_real(reserved, "gpus");

    if (!stay->node || stay->is_over)
        return;
    history->levels[LEVEL_CPUS_RESERVED] += cpus - stay->cpus_reserved;
    history->levels[LEVEL_GPUS_RESERVED] += gpus - stay->gpus_reserved;
    stay->cpus_reserved = cpus;
    stay->gpus_reserved = gpus;
    RAISE(stay->node->peak_cpus_reserved, cpus);
    RAISE(stay->node->peak_gpus_reserved, gpus);
    RAISE(stay->node->peak_memory_reserved, (int64_t)get_real(reserved, "memory"));
}

static void add_use(struct sampled *sampled, int64_t from, int64_t to, double used, double of)
{
    series_add(&sampled->used, from, to, used);
    series_add(&sampled->measured, from, to, of);
}

static void add_gpu(struct history *history, const struct stay *stay, struct gpu_history *gpu,
                    const json_t *reading)
{
    int64_t from = stay->sampled_at, to = history->now;
    double percent = get_real(reading, "percent");

    if (is_known(reading, "percent")) {
        add_use(&history->gpus, from, to, percent / 100, 1);
        add_use(&stay->node->gpus, from, to, percent / 100, 1);
        gpu->percent_ms += percent * (double)(to - from);
        gpu->measured_ms += to - from;
        RAISE(gpu->peak_percent, percent);
        history->busy_at = percent >= BUSY_GPU_PERCENT ? to : history->busy_at;
    }
    if (is_known(reading, "memory_used") && is_known(reading, "memory")) {
        add_use(&history->gpu_memory, from, to, get_real(reading, "memory_used"),
                get_real(reading, "memory"));
        gpu->memory = get_number(reading, "memory");
        RAISE(gpu->peak_memory, get_number(reading, "memory_used"));
    }
}

static void add_cpus(struct history *history, const struct stay *stay, const struct message *sample,
                     bool is_ray_starting)
{
    struct node_history *node = stay->node;
    int64_t from = stay->sampled_at, to = history->now;
    double cpus = (double)sample->sampled.cpu_ms / (double)(to - from);
    double peak = (double)sample->sampled.peak_millicpus / 1000;

    /* A sample that was long on its way leaves the next one too little time. */
    cpus = cpus < 0 ? 0 : cpus < (double)node->share.cpus ? cpus : (double)node->share.cpus;
    add_use(&history->cpus, from, to, cpus, (double)node->share.cpus);
    add_use(&node->cpus, from, to, cpus, (double)node->share.cpus);
    if (is_ray_starting)
        return;
    node->settled_ms += to - from;
    RAISE(node->peak_cpus, peak);
    if (peak >= BUSY_CPUS) {
        node->busy_ms += to - from;
        history->busy_at = to;
    }
}

static void set_oom_kills(struct history *history, struct stay *stay, int64_t kills)
{
    if (kills <= stay->oom_kills)
        return;

    AUTO_FREE char *what = format("ran out of memory, and the kernel killed %s",
                                  kills - stay->oom_kills == 1 ? "a process" : "some processes");
    add_node_event(history, stay, "out-of-memory", what);
    stay->node->oom_kills += kills - stay->oom_kills;
    stay->oom_kills = kills;
}

void history_add_sample(struct history *history, struct stay *stay, const struct message *sample,
                        bool is_ray_starting)
{
    struct node_history *node = stay->node;

    if (!node)
        return;
    set_spilled(history, stay, sample->sampled.spilled);
    set_oom_kills(history, stay, sample->sampled.oom_kills);
    RAISE(node->peak_memory, sample->sampled.peak_memory);
    RAISE(node->peak_object_store, sample->sampled.object_store);
    if (history->now == stay->sampled_at)
        return;
    add_cpus(history, stay, sample, is_ray_starting);
    if (sample->sampled.memory >= 0)
        add_use(&history->memory, stay->sampled_at, history->now, (double)sample->sampled.memory,
                (double)node->share.memory);
    for (size_t i = 0; i < (size_t)node->share.gpus; i++)
        add_gpu(history, stay, &node->each_gpu[i], json_array_get(sample->sampled.gpus, i));
    stay->sampled_at = history->now;
}
