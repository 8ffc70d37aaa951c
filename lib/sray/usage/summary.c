#include "usage/summary.h"

#include <stdlib.h>
#include <string.h>

#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

enum {
    NAMES_LENGTH_MAX = 60,
    IDLE_GROUPS_SHOWN = 4,
    EVENTS_SHOWN = 10
};

char *summary_percent(const json_t *record, const char *key)
{
    double percent = get_real(record, key);

    if (!is_known(record, key))
        return copy("unknown");
    return format("%.*f%%", percent > 0 && percent < 1, percent);
}

bool summary_has_gpus(const json_t *report)
{
    const json_t *node;
    size_t i;

    json_array_foreach (json_object_get(report, "nodes"), i, node) {
        if (json_array_size(json_object_get(node, "gpus")) > 0)
            return true;
    }
    return false;
}

/* "the CPUs and GPUs", "GPUs 1,3", or NULL. */
static char *idle_parts(const json_t *node)
{
    const json_t *gpus = json_object_get(node, "gpus"), *gpu;
    AUTO_STRV struct strv idle = {0};
    bool has_idle_cpus = get_flag(node, "cpus_idle");
    size_t i;

    json_array_foreach (gpus, i, gpu) {
        if (get_flag(gpu, "idle"))
            strv_addf(&idle, "%zu", i);
    }
    if (idle.count == 0)
        return has_idle_cpus ? copy("the CPUs") : NULL;

    AUTO_FREE char *list = strv_join(&idle, ",");
    const char *plural = idle.count > 1 ? "s" : "";
    if (idle.count == json_array_size(gpus))
        return format("the %sGPU%s", has_idle_cpus ? "CPUs and " : "", plural);
    return format("%sGPU%s %s", has_idle_cpus ? "the CPUs and " : "", plural, list);
}

char *summary_idle(const json_t *report)
{
    json_auto_t *nodes_by_parts = record_new();
    AUTO_STRV struct strv groups = {0};
    const char *key;
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(report, "nodes"), i, item) {
        AUTO_FREE char *parts = idle_parts(item);

        if (parts && !json_object_get(nodes_by_parts, parts))
            put(nodes_by_parts, parts, list_new());
        if (parts)
            list_add(json_object_get(nodes_by_parts, parts),
                     json_copy(json_object_get(item, "name")));
    }
    json_object_foreach (nodes_by_parts, key, item) {
        AUTO_STRV struct strv names = get_strv(nodes_by_parts, key);
        AUTO_FREE char *list = hostlist_compress(&names);

        strv_addf(&groups, "%s of %s", key,
                  strlen(list) <= NAMES_LENGTH_MAX ? list
                                                   : count_text((int64_t)names.count, "node").text);
    }
    AUTO_FREE char *all = strv_join_some(&groups, IDLE_GROUPS_SHOWN);
    return groups.count > 0 ? format("%s stayed idle", all) : NULL;
}

char *summary_line(const json_t *report)
{
    const json_t *usage = json_object_get(report, "usage");
    AUTO_FREE char *cpus = summary_percent(usage, "cpu_percent"),
                   *gpus = summary_percent(usage, "gpu_percent"),
                   *memory = summary_percent(usage, "peak_memory_percent"),
                   *idle = summary_idle(report);
    char *line = format("usage of the allocation over %s: CPUs %s",
                        duration_text(get_number(report, "seconds")).text, cpus);

    if (summary_has_gpus(report))
        append(&line, ", GPUs %s", gpus);
    append(&line, ", peak memory %s%s%s", memory, idle ? "; " : "", idle ? idle : "");
    return line;
}

char *summary_text(const json_t *report)
{
    const json_t *events = json_object_get(report, "events"), *item;
    AUTO_FREE char *text = summary_line(report);
    size_t i;

    text[0] = 'U';
    append(&text, ".\n");
    json_array_foreach (events, i, item) {
        if (i + EVENTS_SHOWN >= json_array_size(events))
            append(&text, "  %s  %s\n", duration_text(get_number(item, "seconds")).text,
                   get_text(item, "text"));
    }
    json_array_foreach (json_object_get(report, "advice"), i, item) {
        AUTO_STRV struct strv lines = get_strv(item, "sbatch");

        append(&text, "\n%s\n", get_text(item, "reason"));
        for (size_t k = 0; k < lines.count; k++)
            append(&text, "%s\n", lines.items[k]);
    }
    return text_printable(text);
}
