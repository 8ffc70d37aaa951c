#include "usage/screen.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

#define NODE_FIGURES "%13s %5s %13s %13s %7s"
#define WORK_FIGURES "%-6s %6s"

enum {
    NODE_FIGURES_WIDTH = 55,
    BAR_WIDTH_MAX = 22,
    BAR_WIDTH_LEAST = 7,
    GPU_WIDTH = 26,
    WORK_NAME_WIDTH = 30,
    REASON_INDENT = 4,
};

struct screen {
    int columns, name_width, bar_width;
    struct strv heading, nodes, running, waiting;
};

PRINTF_LIKE(3)
static void add_line(const struct screen *screen, struct strv *lines, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    for (size_t end = strlen(text); end > 0 && text[end - 1] == ' ';)
        text[--end] = '\0';

    AUTO_FREE char *line = text_fit(text, screen->columns);
    for (size_t end = strlen(line); end > 0 && line[end - 1] == ' ';)
        line[--end] = '\0';
    strv_add(lines, line);
}

/* ---- Figures; "?" is one that is not known ---- */

static struct short_text number_of(const json_t *record, const char *key, bool is_exact)
{
    struct short_text result = {"?"};
    double value = get_real(record, key);
    bool is_whole = value >= 99.95 || (is_exact && value == trunc(value));

    if (is_known(record, key)) /* it fits */
        (void)snprintf(result.text, sizeof(result.text), "%.*f", !is_whole, value);
    return result;
}

static struct short_text size_of(const json_t *record, const char *key)
{
    struct short_text result = {"?"};
    double value = get_real(record, key) / (1 << 20);
    const char *unit = "MGTP";

    for (; value >= 999.5 && unit[1]; unit++)
        value /= 1024;
    if (is_known(record, key)) /* it fits */
        (void)snprintf(result.text, sizeof(result.text), "%.*f%c", *unit != 'M' && value < 99.95,
                       value, *unit);
    return result;
}

static char *sizes_of(const json_t *record, const char *used, const char *all)
{
    return format("%s/%s", size_of(record, used).text, size_of(record, all).text);
}

/* ---- Nodes ---- */

static char *bar_of(const struct screen *screen, const json_t *node)
{
    int room = screen->bar_width - 2;
    double cpus = get_real(node, "cpus"), used = get_real(node, "cpus_used");
    char *bar = format("%*s", screen->bar_width, "");

    if (room <= 0 || cpus <= 0 || !is_known(node, "cpus_used"))
        return bar;
    memset(bar + 1, '|', (size_t)lround(fmin(fmax(used / cpus, 0), 1) * room));
    bar[0] = '[';
    bar[room + 1] = ']';
    return bar;
}

static void add_figures(const struct screen *screen, struct strv *lines, const char *label,
                        const json_t *node)
{
    AUTO_FREE char *name = text_fit(label, screen->name_width), *bar = bar_of(screen, node);
    AUTO_FREE char *cpus = format("%s/%s", number_of(node, "cpus_used", false).text,
                                  number_of(node, "cpus", true).text);
    AUTO_FREE char *memory = sizes_of(node, "memory_used", "memory");
    AUTO_FREE char *store = sizes_of(node, "object_store_used", "object_store");

    add_line(screen, lines, "%s %s" NODE_FIGURES, name, bar, cpus,
             number_of(node, "cpus_reserved", true).text, memory, store,
             size_of(node, "spilled").text);
}

static void add_gpus(struct screen *screen, const json_t *gpus)
{
    size_t i,
        per_line = screen->columns < SCREEN_COLUMNS ? 1 : (size_t)(screen->columns - 2) / GPU_WIDTH;
    AUTO_FREE char *line = copy("");
    const json_t *gpu;

    json_array_foreach (gpus, i, gpu) {
        AUTO_FREE char *memory = sizes_of(gpu, "memory_used", "memory");

        append(&line, "GPU %zu: %3s%% %-*s", i, number_of(gpu, "percent", true).text,
               GPU_WIDTH - 12 - (i > 9), memory);
        if ((i + 1) % per_line == 0 || i + 1 == json_array_size(gpus)) {
            add_line(screen, &screen->nodes, "  %s", line);
            line[0] = '\0';
        }
    }
}

static char *label_of(const json_t *node)
{
    bool is_draining = text_is(node, "state", "draining");

    return format("%s%s", get_text(node, "name"), is_draining ? " (draining)" : "");
}

static void add_node(struct screen *screen, const json_t *node)
{
    AUTO_FREE char *label = label_of(node), *name = text_fit(label, screen->name_width);

    if (!get_flag(node, "answers")) {
        add_line(screen, &screen->nodes, "%s %s", name,
                 is_known(node, "cpus") ? "DOES NOT ANSWER" : "is starting");
        return;
    }
    add_figures(screen, &screen->nodes, label, node);
    add_gpus(screen, json_object_get(node, "gpus"));
}

/* Over the nodes that answer. A sum is unknown if any of its parts is. */
static json_t *sum_of(const json_t *nodes)
{
    static const char *const keys[] = {
        "cpus",        "cpus_used",    "cpus_reserved",     "memory",
        "memory_used", "object_store", "object_store_used", "spilled"};
    json_t *sum = record_new();
    const json_t *node;
    size_t i;

    for (const char *const *key = keys; key < keys + LENGTH(keys); key++) {
        json_array_foreach (nodes, i, node) {
            if (!get_flag(node, "answers") || json_is_null(json_object_get(sum, *key)))
                continue;
            put(sum, *key,
                is_known(node, *key) ? json_real(get_real(sum, *key) + get_real(node, *key))
                                     : json_null());
        }
    }
    return sum;
}

/* The bar gives way to long names, whose ends tell them apart. */
static void choose_widths(struct screen *screen, const json_t *nodes)
{
    int room = (screen->columns > SCREEN_COLUMNS ? screen->columns : SCREEN_COLUMNS) -
               NODE_FIGURES_WIDTH - 1;
    int longest = (int)strlen("NODE");
    const json_t *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        AUTO_FREE char *label = label_of(node);

        longest = (int)strlen(label) > longest ? (int)strlen(label) : longest;
    }
    screen->name_width = longest < room ? longest : room;
    room -= screen->name_width;
    screen->bar_width = room < BAR_WIDTH_LEAST ? 0 : room < BAR_WIDTH_MAX ? room : BAR_WIDTH_MAX;
}

static void add_title(struct screen *screen, const json_t *view, int64_t silent)
{
    AUTO_FREE char *title =
        get_number(view, "job") ? format("Job %" PRId64, get_number(view, "job")) : copy("Ray");

    if (is_known(view, "step"))
        append(&title, ".%" PRId64, get_number(view, "step"));
    append(&title, ": %s, %s", get_text(view, "state"),
           count_text((int64_t)json_array_size(json_object_get(view, "nodes")), "node").text);
    if (silent > 0)
        append(&title, " (%" PRId64 " silent)", silent);
    if (is_known(view, "seconds_left"))
        append(&title, ", %s left", duration_text(get_number(view, "seconds_left")).text);
    add_line(screen, &screen->heading, "%s   %s", title, get_text(view, "name"));
}

static void add_nodes(struct screen *screen, const json_t *view)
{
    const json_t *nodes = json_object_get(view, "nodes"), *node;
    json_auto_t *sum = sum_of(nodes);
    int64_t silent = 0;
    size_t i;

    choose_widths(screen, nodes);
    for (int answers = 0; answers <= 1; answers++) {
        json_array_foreach (nodes, i, node) {
            if (get_flag(node, "answers") == answers)
                add_node(screen, node);
            silent += !answers && !get_flag(node, "answers") && is_known(node, "cpus");
        }
    }
    add_title(screen, view, silent);
    add_line(screen, &screen->heading, "%-*s" NODE_FIGURES,
             screen->name_width + 1 + screen->bar_width, "NODE", "CPUS", "HELD", "MEMORY",
             "OBJECT STORE", "SPILLED");
    if (json_array_size(nodes) > 1)
        add_figures(screen, &screen->heading, "all", sum);
}

/* ---- Work ---- */

static char *work_columns(const struct screen *screen, const char *name, const char *kind,
                          const char *count)
{
    int more = screen->columns > SCREEN_COLUMNS ? (screen->columns - SCREEN_COLUMNS) / 2 : 0;
    AUTO_FREE char *fitted = text_fit(name, WORK_NAME_WIDTH + more);

    return format("%s " WORK_FIGURES, fitted, kind, count);
}

static char *work_of(const struct screen *screen, const json_t *row)
{
    return work_columns(screen,
                        text_is(row, "kind", "idle") ? "(idle workers)" : get_text(row, "name"),
                        get_text(row, "kind"), number_of(row, "count", true).text);
}

static void add_running(struct screen *screen, const json_t *rows)
{
    AUTO_FREE char *heading = work_columns(screen, "RUNNING", "KIND", "COUNT");
    const json_t *row;
    size_t i;

    strv_add(&screen->running, "");
    if (json_array_size(rows) == 0)
        add_line(screen, &screen->running, "No driver, task or actor is running.");
    else
        add_line(screen, &screen->running, "%s %6s %7s  NODES", heading, "CPUS", "MEMORY");
    json_array_foreach (rows, i, row) {
        AUTO_STRV struct strv names = get_strv(row, "nodes");
        AUTO_FREE char *work = work_of(screen, row), *nodes = hostlist_compress(&names);

        add_line(screen, &screen->running, "%s %6s %7s  %s", work,
                 number_of(row, "cpus", false).text, size_of(row, "memory").text, nodes);
    }
}

static void add_wrapped(struct screen *screen, const char *text, int indent)
{
    size_t room =
        screen->columns > 2 * indent ? (size_t)(screen->columns - indent) : (size_t)indent + 1;

    while (*text) {
        const char *space = strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;
        size_t length = space ? (size_t)(space - text) : strnlen(text, room);

        add_line(screen, &screen->waiting, "%*s%.*s", indent, "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void add_waiting(struct screen *screen, const json_t *rows, const char *problem)
{
    AUTO_FREE char *heading = work_columns(screen, "WAITING", "KIND", "COUNT");
    const json_t *row;
    size_t i;

    strv_add(&screen->waiting, "");
    if (json_array_size(rows) > 0)
        add_line(screen, &screen->waiting, "%s  WHY", heading);
    else if (!problem)
        add_line(screen, &screen->waiting, "Nothing is waiting.");
    json_array_foreach (rows, i, row) {
        AUTO_FREE char *work = work_of(screen, row);
        const char *reason = get_text(row, "reason");
        bool fits = strlen(heading) + 2 + strlen(reason) <= (size_t)screen->columns;

        add_line(screen, &screen->waiting, "%s  %s", work, fits ? reason : "");
        add_wrapped(screen, fits ? "" : reason, REASON_INDENT);
    }
    AUTO_FREE char *note =
        problem ? format("What waits in Ray is unknown: %s.", problem) : copy("");
    add_wrapped(screen, note, 0);
}

/* ---- The whole ---- */

static struct screen screen_of(const json_t *view, int columns)
{
    struct screen screen = {.columns = columns};

    add_nodes(&screen, view);
    add_running(&screen, json_object_get(view, "running"));
    add_waiting(&screen, json_object_get(view, "waiting"), get_text_or(view, "problem", NULL));
    return screen;
}

/* Frees the section. If not all of it fits, its last line says what is left out. */
static void take_section(const struct screen *screen, struct strv *lines, struct strv *section,
                         int first, int room, const char *advice)
{
    int count = (int)section->count, shown = count <= room ? count : room - 1;

    for (int i = first; i < first + shown; i++)
        strv_add(lines, section->items[i]);
    if (shown < count && room > 0)
        add_line(screen, lines, "(lines %d-%d of %d; %s)", first + 1, first + shown, count, advice);
    strv_clear(section);
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

/* Each of two sections gets half of the room, and what the other does not need. */
static int share_of(int room, int own, int other)
{
    return least(own, room - least(other, room / 2));
}

struct strv screen_page(const json_t *view, int columns, int rows, int *scroll, int *page)
{
    struct screen screen = screen_of(view, columns);
    int running = (int)screen.running.count, waiting = (int)screen.waiting.count,
        nodes = (int)screen.nodes.count;
    int for_heading = least((int)screen.heading.count, rows);
    int for_nodes = share_of(rows - for_heading, nodes, running + waiting);
    int for_running = share_of(rows - for_heading - for_nodes, running, waiting);
    const char *advice = "--once prints all";
    struct strv lines = {0};

    *page = nodes <= for_nodes || for_nodes == 0 ? for_nodes : for_nodes - 1;
    *scroll = *scroll < 0 ? 0 : least(*scroll, nodes - *page);
    take_section(&screen, &lines, &screen.heading, 0, for_heading, advice);
    take_section(&screen, &lines, &screen.nodes, *scroll, for_nodes,
                 "the arrow and page keys scroll");
    take_section(&screen, &lines, &screen.running, 0, for_running, advice);
    take_section(&screen, &lines, &screen.waiting, 0, rows - (int)lines.count, advice);
    return lines;
}

struct strv screen_lines(const json_t *view, int columns)
{
    return screen_page(view, columns, INT32_MAX, &(int){0}, &(int){0});
}
