#include "inspect/stacks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/hostlist.h"
#include "util/text.h"

enum {
    NAMES_SHOWN = 4,
    PIDS_SHOWN = 3
};

json_t *stacks_new(void)
{
    json_t *stacks = record_new();

    put(stacks, "groups", list_new());
    put(stacks, "notes", list_new());
    return stacks;
}

/* A group is a "text" of frames, each on a line, and its "processes". */
static json_t *add_group(json_t *stacks, const char *text)
{
    json_t *group = record_new();

    put_text(group, "text", text);
    put(group, "processes", list_new());
    list_add(json_object_get(stacks, "groups"), group);
    return group;
}

void stacks_add(json_t *stacks, const struct strv *frames, const json_t *process)
{
    AUTO_FREE char *text = copy("");
    json_t *group, *found = NULL;
    size_t i;

    for (i = 0; i < frames->count; i++)
        append(&text, "    %s\n", frames->items[i]);
    json_array_foreach (json_object_get(stacks, "groups"), i, group)
        found = text_is(group, "text", text) ? group : found;

    json_t *processes = json_object_get(found ? found : add_group(stacks, text), "processes");
    if (!json_equal(json_array_get(processes, json_array_size(processes) - 1), process))
        list_add(processes,
                 json_deep_copy(process)); /* once, however many of its threads are here */
}

void stacks_note(json_t *stacks, const char *pattern, ...)
{
    AUTO_STRV struct strv notes = get_strv(stacks, "notes");
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    if (!strv_contains(&notes, text))
        strv_add(&notes, text);
    put_strv(stacks, "notes", &notes);
}

json_t *stacks_merge(const json_t *sets)
{
    json_auto_t *by_text = record_new();
    json_t *merged = stacks_new(), *set, *group, *process;
    size_t i, k, n;

    json_array_foreach (sets, i, set) {
        AUTO_STRV struct strv notes = get_strv(set, "notes");

        for (k = 0; k < notes.count; k++)
            stacks_note(merged, "%s", notes.items[k]);
        json_array_foreach (json_object_get(set, "groups"), k, group) {
            const char *text = get_text(group, "text");

            if (!json_object_get(by_text, text))
                put(by_text, text, json_incref(add_group(merged, text)));

            json_t *processes = json_object_get(json_object_get(by_text, text), "processes");
            json_array_foreach (json_object_get(group, "processes"), n, process)
                list_add(processes, json_incref(process));
        }
    }
    return merged;
}

bool stacks_show_work(const json_t *stacks)
{
    const json_t *group;
    size_t i;

    json_array_foreach (json_object_get(stacks, "groups"), i, group) {
        if (*get_text(group, "text"))
            return true;
    }
    return false;
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Each value of the field once, in natural order. */
static struct strv values_of(const json_t *processes, const char *key)
{
    json_auto_t *seen = record_new();
    struct strv values = {0};
    const json_t *process;
    size_t i;

    json_array_foreach (processes, i, process) {
        const char *value = get_text(process, key);

        if (*value && !get_flag(seen, value))
            strv_add(&values, value);
        put_flag(seen, value, true);
    }
    if (values.count > 1)
        qsort(values.items, values.count, sizeof(*values.items), by_version);
    return values;
}

/* Such as "3 processes: train on n[1-2], rank [0,2-3], pid 14, 15, 9" */
static char *describe(const json_t *processes, const char *state)
{
    AUTO_STRV struct strv names = values_of(processes, "name"),
                          nodes = values_of(processes, "node"),
                          ranks = values_of(processes, "rank");
    AUTO_FREE char *name_list = strv_join_some(&names, NAMES_SHOWN);
    AUTO_FREE char *node_list = hostlist_compress(&nodes), *rank_list = hostlist_compress(&ranks);
    size_t count = json_array_size(processes);
    char *text =
        format("%zu process%s%s: %s%son %s%s%s", count, count == 1 ? "" : "es", state, name_list,
               names.count ? " " : "", node_list, ranks.count ? ", rank " : "", rank_list);

    for (size_t i = 0; i < count && count <= PIDS_SHOWN; i++)
        append(&text, "%s%" PRId64, i ? ", " : ", pid ",
               get_number(json_array_get(processes, i), "pid"));
    return text;
}

struct place {
    size_t size, index;
};

static int by_rarity(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

char *stacks_text(const json_t *stacks)
{
    const json_t *groups = json_object_get(stacks, "groups"), *group;
    AUTO_FREE struct place *order = allocate(json_array_size(groups) * sizeof(*order));
    AUTO_STRV struct strv parts = {0}, notes = get_strv(stacks, "notes");
    size_t i;

    json_array_foreach (groups, i, group) {
        size_t size = json_array_size(json_object_get(group, "processes"));

        order[i] = (struct place){*get_text(group, "text") ? size : SIZE_MAX, i};
    }
    qsort(order, json_array_size(groups), sizeof(*order), by_rarity);
    for (i = 0; i < json_array_size(groups); i++) {
        group = json_array_get(groups, order[i].index);

        const char *frames = get_text(group, "text");
        AUTO_FREE char *who =
            describe(json_object_get(group, "processes"), *frames ? "" : " at rest");
        strv_addf(&parts, "%s\n%s", who, frames);
    }
    if (parts.count == 0)
        strv_add(&parts, "No driver or worker was found.\n");
    for (i = 0; i < notes.count; i++)
        strv_addf(&parts, "Note: %s.\n", notes.items[i]);

    AUTO_FREE char *text = strv_join(&parts, "\n");
    return text_printable(text);
}
