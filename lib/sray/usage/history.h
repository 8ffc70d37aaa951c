/* What a cluster was given and what it used, from its start. Times are the core's, in ms. Its size
 * depends on the number of nodes, and not on how long they run. report.c reads it. */
#ifndef SRAY_USAGE_HISTORY_H
#define SRAY_USAGE_HISTORY_H

#include "core/messages.h"
#include "usage/series.h"
#include "util/record.h"

/* What holds until it changes. The last three are 1 or 0. */
enum level {
    LEVEL_NODES,
    LEVEL_CPUS,
    LEVEL_GPUS,
    LEVEL_MEMORY,
    LEVEL_CPUS_RESERVED,
    LEVEL_GPUS_RESERVED,
    LEVEL_SPILLED,
    LEVEL_HAS_NODES,
    LEVEL_WORK_WAITS,
    LEVEL_RAY_IS_SEEN, /* so that the reserved and the waiting are known */
    LEVEL_COUNT
};

/* What is sampled. `measured` is the amount that the samples covered, so a gap is not a zero. */
struct sampled {
    struct series used, measured;
};

/* What Slurm has given the job on a node. */
struct node_share {
    const char *name;
    int64_t cpus, gpus, memory, object_store;
    bool is_head, is_added;
};

struct gpu_history {
    double percent_ms, peak_percent;
    int64_t measured_ms, peak_memory, memory; /* the last is 0 while it is unknown */
};

/* Jobs that come and go with the same share of the same node have one of these. */
struct node_history {
    struct node_share share;
    int64_t present,
        present_ms; /* how many are here; their time is this plus `present` times now */
    struct sampled cpus, gpus;
    struct gpu_history *each_gpu;
    int64_t settled_ms, busy_ms; /* measured apart from Ray's start; and with its CPUs at work */
    double peak_cpus, peak_cpus_reserved, peak_gpus_reserved;
    int64_t peak_memory, peak_memory_reserved, peak_object_store, peak_spilled, oom_kills;
    bool was_lost;
};

/* One job's time on one node. The caller keeps it, and starts it zeroed. */
struct stay {
    struct node_history *node;
    int64_t sampled_at, spilled, oom_kills;
    double cpus_reserved, gpus_reserved;
    bool has_spilled, is_over;
};

struct history {
    int64_t now, busy_at;
    double levels[LEVEL_COUNT];
    struct series level_series[LEVEL_COUNT];
    struct sampled cpus, gpus, memory, gpu_memory;
    struct node_history **nodes;
    size_t node_count;
    json_t *node_index, *events;
    int64_t events_dropped;
};

struct history *history_new(void) NEVER_NULL;
void history_free(struct history *history);

/* The other calls take place at this time, which never steps back. Returns `history`. */
struct history *history_at(struct history *history, int64_t now) NEVER_NULL;

void history_add_node(struct history *history, struct stay *stay, const struct node_share *share);
void history_remove_node(struct history *history, struct stay *stay, bool is_lost);

/* A SAMPLED. What Ray's own start uses counts in the means, but is not taken for work. */
void history_add_sample(struct history *history, struct stay *stay, const struct message *sample,
                        bool is_ray_starting);

/* From a RESERVED: for the cluster, and then for each node its record or NULL. */
void history_set_waiting(struct history *history, bool has_waiting_work);
void history_set_reserved(struct history *history, struct stay *stay, const json_t *reserved);

/* Of very many, the first and the last are kept. `node` may be NULL. */
void history_add_event(struct history *history, const char *kind, const char *node,
                       const char *text);

#endif
