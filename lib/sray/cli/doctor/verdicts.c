#include "cli/doctor/verdicts.h"

#include "util/hostlist.h"

#define COLUMNS "%-8s %-10s "

json_t *verdict_add(json_t *verdicts, enum level level, const char *topic, const char *pattern, ...)
{
    json_t *verdict = record_new();
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    put_number(verdict, "level", level);
    put_text(verdict, "topic", topic);
    put_text(verdict, "text", text);
    list_add(verdicts, verdict);
    return verdict;
}

void verdict_set_fix(json_t *verdict, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *fix = vformat(pattern, arguments);
    va_end(arguments);
    put_text(verdict, "fix", fix);
}

size_t verdicts_count(const json_t *verdicts, enum level level)
{
    const json_t *verdict;
    size_t i, count = 0;

    json_array_foreach (verdicts, i, verdict)
        count += get_number(verdict, "level") == level;
    return count;
}

static json_t *child(json_t *record, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(record, key))
        put(record, key, make());
    return json_object_get(record, key);
}

static void describe_alike(char **report, const json_t *alike)
{
    const json_t *first = json_array_get(alike, 0), *verdict;
    int64_t level = get_number(first, "level");
    const char *label = level == LEVEL_OK ? "ok" : level == LEVEL_WARNING ? "warning" : "PROBLEM";
    AUTO_STRV struct strv names = {0};
    size_t i;

    json_array_foreach (alike, i, verdict) {
        if (get_text_or(verdict, "node", NULL))
            strv_add(&names, get_text(verdict, "node"));
    }
    AUTO_FREE char *nodes = hostlist_compress(&names);
    append(report, COLUMNS "%s%s%s\n", label, get_text(first, "topic"), nodes, *nodes ? ": " : "",
           get_text(first, "text"));
    if (get_text_or(first, "fix", NULL))
        append(report, COLUMNS "fix: %s\n", "", "", get_text(first, "fix"));
}

char *verdicts_describe(const json_t *verdicts)
{
    json_auto_t *by_topic = record_new(); /* records keep the order of their keys */
    json_t *verdict, *by_text, *alike;
    const char *topic, *text;
    char *report = copy("");
    size_t i;

    json_array_foreach (verdicts, i, verdict) {
        by_text = child(by_topic, get_text(verdict, "topic"), record_new);
        list_add(child(by_text, get_text(verdict, "text"), list_new), json_incref(verdict));
    }
    json_object_foreach (by_topic, topic, by_text) {
        json_object_foreach (by_text, text, alike)
            describe_alike(&report, alike);
    }
    return report;
}
