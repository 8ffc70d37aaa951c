#include "usage/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    IDLE_LEAST_MS = 20000 /* of samples, to say that something stayed idle */
};

#define MS_PER_HOUR 3600e3
#define IDLE_MEAN_CPUS 0.5 /* with Ray's start */
#define IDLE_GPU_PERCENT 1

/* To two decimals; NAN is unknown. */
static json_t *figure(double value)
{
    return isfinite(value) ? json_real(round(value * 100) / 100) : json_null();
}

static json_t *whole(double value)
{
    return isfinite(value) ? json_integer(llround(value)) : json_null();
}

static double ratio(double part, double all)
{
    return all > 0 ? part / all : NAN;
}

static double mean_share(const struct sampled *sampled)
{
    return ratio(series_total(&sampled->used), series_total(&sampled->measured));
}

/* ---- Over time ---- */

static size_t sampled_reach(struct sampled *sampled, int64_t end)
{
    (void)series_reach(&sampled->used, end);
    return series_reach(&sampled->measured, end);
}

static json_t *percent_points(struct sampled *sampled, int64_t end)
{
    json_t *points = list_new();

    for (size_t i = 0, count = sampled->used.sums ? sampled_reach(sampled, end) : 0; i < count; i++)
        list_add(points, whole(100 * ratio(sampled->used.sums[i], sampled->measured.sums[i])));
    return points;
}

/* The mean while the cluster had nodes, so that its first and last points do not sag. */
static double level_in(const struct history *history, enum level level, size_t bin)
{
    const struct series *series = history->level_series;
    bool is_rays = level == LEVEL_CPUS_RESERVED || level == LEVEL_GPUS_RESERVED;

    return ratio(series[level].sums[bin],
                 series[is_rays ? LEVEL_RAY_IS_SEEN : LEVEL_HAS_NODES].sums[bin]);
}

static json_t *level_points(struct history *history, enum level level, json_t *(*as)(double))
{
    json_t *points = list_new();

    for (size_t i = 0; i < series_reach(&history->level_series[level], history->now); i++)
        list_add(points, as(level_in(history, level, i)));
    return points;
}

/* Where a few nodes were silent, the others stand for them. Where most were, it is unknown. */
static json_t *used_points(struct history *history, struct sampled *sampled, enum level allocated,
                           json_t *(*as)(double))
{
    json_t *points = list_new();

    for (size_t i = 0, count = sampled_reach(sampled, history->now); i < count; i++) {
        double measured = sampled->measured.sums[i];
        double used = ratio(sampled->used.sums[i], measured) * level_in(history, allocated, i);

        list_add(points, as(2 * measured >= history->level_series[allocated].sums[i] ? used : NAN));
    }
    return points;
}

static json_t *describe_series(struct history *history)
{
    json_t *series = record_new();

    put_number(series, "seconds_per_point", history->level_series[0].width_ms / 1000);
    put(series, "nodes", level_points(history, LEVEL_NODES, figure));
    put(series, "cpus", level_points(history, LEVEL_CPUS, figure));
    put(series, "cpus_reserved", level_points(history, LEVEL_CPUS_RESERVED, figure));
    put(series, "cpus_used", used_points(history, &history->cpus, LEVEL_CPUS, figure));
    put(series, "gpus", level_points(history, LEVEL_GPUS, figure));
    put(series, "gpus_reserved", level_points(history, LEVEL_GPUS_RESERVED, figure));
    put(series, "gpus_used", used_points(history, &history->gpus, LEVEL_GPUS, figure));
    put(series, "gpu_memory_percent", percent_points(&history->gpu_memory, history->now));
    put(series, "memory", level_points(history, LEVEL_MEMORY, whole));
    put(series, "memory_used", used_points(history, &history->memory, LEVEL_MEMORY, whole));
    put(series, "spilled", level_points(history, LEVEL_SPILLED, whole));
    return series;
}

/* ---- Each node ---- */

static json_t *verdict(bool is_known, bool is_idle)
{
    return is_idle && !is_known ? json_null() : json_boolean(is_idle);
}

static json_t *describe_gpu(const struct gpu_history *history)
{
    json_t *gpu = record_new();

    put(gpu, "percent", figure(ratio(history->percent_ms, (double)history->measured_ms)));
    put(gpu, "idle",
        verdict(history->measured_ms >= IDLE_LEAST_MS, history->peak_percent < IDLE_GPU_PERCENT));
    put_number_if(gpu, "memory", history->memory > 0, history->memory);
    put_number_if(gpu, "peak_memory", history->memory > 0, history->peak_memory);
    return gpu;
}

static void put_peaks(json_t *record, const struct node_history *node, bool has_seen_ray)
{
    bool is_measured = series_total(&node->cpus.measured) > 0;

    put(record, "peak_cpus", figure(node->settled_ms > 0 ? node->peak_cpus : NAN));
    put(record, "peak_cpus_reserved", figure(has_seen_ray ? node->peak_cpus_reserved : NAN));
    put(record, "peak_gpus_reserved", figure(has_seen_ray ? node->peak_gpus_reserved : NAN));
    put_number_if(record, "peak_memory", is_measured, node->peak_memory);
    put_number_if(record, "peak_memory_reserved", has_seen_ray, node->peak_memory_reserved);
    put_number_if(record, "peak_object_store", is_measured, node->peak_object_store);
    put_number_if(record, "peak_spilled", is_measured, node->peak_spilled);
}

static json_t *describe_node(const struct history *history, struct node_history *node)
{
    const struct node_share *share = &node->share;
    double cpus = (double)share->cpus, used = mean_share(&node->cpus);
    json_t *record = record_new(), *gpus = list_new();

    put_text(record, "name", share->name);
    put_flag(record, "head", share->is_head);
    put_flag(record, "added", share->is_added);
    put_flag(record, "lost", node->was_lost);
    put_number(record, "seconds", (node->present_ms + node->present * history->now) / 1000);
    put(record, "measured_seconds", whole(series_total(&node->cpus.measured) / cpus / 1000));
    put_number(record, "cpus", share->cpus);
    put_number(record, "memory", share->memory);
    put_number(record, "object_store", share->object_store);
    put(record, "cpu_percent", figure(100 * used));
    put(record, "cpus_idle",
        verdict(node->settled_ms >= IDLE_LEAST_MS,
                node->busy_ms == 0 && !(used * cpus >= IDLE_MEAN_CPUS)));
    put_peaks(record, node, history->levels[LEVEL_RAY_IS_SEEN] > 0);
    put_number(record, "oom_kills", node->oom_kills);
    for (int64_t i = 0; i < share->gpus; i++)
        list_add(gpus, describe_gpu(&node->each_gpu[i]));
    put(record, "gpus", gpus);
    put(record, "cpu_percent_series", percent_points(&node->cpus, history->now));
    put(record, "gpu_percent_series", percent_points(&node->gpus, history->now));
    put_number(record, "seconds_per_point", node->cpus.used.width_ms / 1000);
    return record;
}

/* ---- In all ---- */

static double fullest_memory(const struct history *history)
{
    double most = NAN;

    for (size_t i = 0; i < history->node_count; i++) {
        const struct node_history *node = history->nodes[i];
        double share = ratio((double)node->peak_memory, (double)node->share.memory);

        if (share > 0)
            most = fmax(most, share);
    }
    return most;
}

static json_t *describe_usage(const struct history *history)
{
    const struct series *levels = history->level_series;
    json_t *usage = record_new();

    put(usage, "cpu_percent", figure(100 * mean_share(&history->cpus)));
    put(usage, "gpu_percent", figure(100 * mean_share(&history->gpus)));
    put(usage, "memory_percent", figure(100 * mean_share(&history->memory)));
    put(usage, "peak_memory_percent", figure(100 * fullest_memory(history)));
    put(usage, "waiting_percent",
        figure(100 * ratio(series_total(&levels[LEVEL_WORK_WAITS]),
                           series_total(&levels[LEVEL_RAY_IS_SEEN]))));
    put(usage, "node_hours", figure(series_total(&levels[LEVEL_NODES]) / MS_PER_HOUR));
    put(usage, "cpu_hours", figure(series_total(&levels[LEVEL_CPUS]) / MS_PER_HOUR));
    put(usage, "gpu_hours", figure(series_total(&levels[LEVEL_GPUS]) / MS_PER_HOUR));
    put_number_if(usage, "last_busy_seconds", history->busy_at > 0, history->busy_at / 1000);
    return usage;
}

/* The head, the job's other nodes, and then those that were added. */
static int by_role_and_name(const void *left, const void *right)
{
    const struct node_share *a = &(*(struct node_history *const *)left)->share;
    const struct node_share *b = &(*(struct node_history *const *)right)->share;
    int order = (a->is_added - a->is_head) - (b->is_added - b->is_head);

    return order ? order : strverscmp(a->name, b->name);
}

void report_put_history(json_t *report, struct history *history)
{
    AUTO_FREE struct node_history **sorted = allocate(history->node_count * sizeof(void *));
    json_t *nodes = list_new();

    for (size_t i = 0; i < history->node_count; i++)
        sorted[i] = history->nodes[i];
    qsort(sorted, history->node_count, sizeof(void *), by_role_and_name);
    for (size_t i = 0; i < history->node_count; i++)
        list_add(nodes, describe_node(history, sorted[i]));
    put_number(report, "seconds", history->now / 1000);
    put(report, "usage", describe_usage(history));
    put(report, "nodes", nodes);
    put(report, "series", describe_series(history));
    put(report, "events", json_deep_copy(history->events));
    put_number(report, "events_dropped", history->events_dropped);
}
