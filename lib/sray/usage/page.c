#include "usage/page.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "usage/plot.h"
#include "usage/summary.h"
#include "util/text.h"
#include "util/units.h"

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--dim:#5b6676;--line:#d9dee6;--paper:#fff;"
    "--panel:#f4f6f9;--used:#3b7dd8;--reserved:#d9822b;--bad:#c62f3e}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6eaf0;--dim:#9aa5b5;--line:#39414e;"
    "--paper:#171b22;--panel:#212733;--used:#5b9bf0;--reserved:#f0a450;--bad:#ff7784}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1080px;margin:0 auto;padding:16px 20px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:8px 0 2px}h2{font-size:18px;margin:24px 0 8px}p{margin:6px 0}\n"
    ".dim,th,dt{color:var(--dim)}.bad{color:var(--bad)}\n"
    "dl{display:flex;flex-wrap:wrap;gap:12px;margin:14px 0}\n"
    "dl div{flex:1 1 140px;background:var(--panel);border-radius:6px;padding:8px 14px}\n"
    "dd{margin:0;font-size:26px;font-weight:600}\n"
    "pre{background:var(--panel);border-radius:6px;padding:8px 14px;margin:8px 0;overflow:auto}\n"
    ".plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(420px,100%),1fr));gap:"
    "12px}\n"
    "figure{margin:0}figcaption span{margin-left:12px;font-size:13px;color:var(--dim)}\n"
    "figcaption i{display:inline-block;width:14px;margin-right:5px;vertical-align:middle}\n"
    "i.used{height:10px;background:var(--used)}i.reserved{border-top:2px solid var(--reserved)}\n"
    "i.allocated{border-top:2px dashed var(--ink)}\n"
    "text{font-size:11px;fill:var(--dim)}path{fill:none}path.grid{stroke:var(--line)}\n"
    "path.used{fill:var(--used);opacity:.8}path.reserved{stroke:var(--reserved);stroke-width:2}\n"
    "path.allocated{stroke:var(--ink);stroke-width:1.5;stroke-dasharray:5 3}\n"
    "path.mark{stroke:var(--bad);fill:var(--bad)}\n"
    ".strip{width:120px;height:20px;background:var(--panel);vertical-align:middle;margin-right:8px}"
    "\n"
    ".table{overflow-x:auto}table{border-collapse:collapse;width:100%}\n"
    "th,td{text-align:left;padding:4px 14px 4px 0;border-bottom:1px solid var(--line);"
    "white-space:nowrap;vertical-align:top}th{font-weight:500}td.text{white-space:pre-wrap;width:"
    "100%}\n";

/* Everything that is not a number goes through this, since any of it may be a user's. */
static void add_element(struct strv *page, const char *tag, const char *class, const char *text)
{
    AUTO_FREE char *safe = text_for_html(text);

    strv_addf(page, "<%s%s%s>%s</%s>\n", tag, class ? " class=" : "", class ? class : "", safe,
              tag);
}

static const char *describe_outcome(const json_t *report)
{
    static const char *const sentences[][2] = {
        {"running", "It is still running."},
        {"completed", "It completed."},
        {"failed", "It failed."},
        {"timeout", "It met its time limit."},
        {"interrupted", "It was cancelled, preempted or signalled."},
        {"requeued", "It was requeued."},
    };

    for (size_t i = 0; i < LENGTH(sentences); i++) {
        if (text_is(report, "outcome", sentences[i][0]))
            return sentences[i][1];
    }
    return "";
}

static void add_heading(struct strv *page, const json_t *report)
{
    const json_t *usage = json_object_get(report, "usage");
    AUTO_FREE char *title = copy(get_number(report, "job") ? "Job " : "A Ray cluster");
    AUTO_FREE char *facts = format(
        "The cluster began at %s and ran for %s. %s It had %.2f node-hours and %.2f CPU-hours",
        get_text(report, "started"), duration_text(get_number(report, "seconds")).text,
        describe_outcome(report), get_real(usage, "node_hours"), get_real(usage, "cpu_hours"));

    if (get_number(report, "job"))
        append(&title, "%" PRId64, get_number(report, "job"));
    if (is_known(report, "step"))
        append(&title, ".%" PRId64, get_number(report, "step"));
    if (is_known(report, "name"))
        append(&title, ": %s", get_text(report, "name"));
    if (summary_has_gpus(report))
        append(&facts, ", with %.2f GPU-hours", get_real(usage, "gpu_hours"));
    append(&facts, ".");
    strv_add(page, "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
                   "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
                   "style-src 'unsafe-inline'\">\n"
                   "<meta name=viewport content=\"width=device-width\">\n");
    add_element(page, "title", NULL, title);
    strv_addf(page, "<style>\n%s</style>\n", style);
    add_element(page, "h1", NULL, title);
    add_element(page, "p", "dim", facts);
}

static void add_total(struct strv *page, const char *label, const json_t *report, const char *key)
{
    AUTO_FREE char *percent = summary_percent(json_object_get(report, "usage"), key);

    strv_addf(page, "<div><dt>%s</dt><dd>%s</dd></div>\n", label, percent);
}

static void add_totals(struct strv *page, const json_t *report)
{
    AUTO_FREE char *idle = summary_idle(report);

    strv_add(page, "<dl>\n");
    add_total(page, "CPUs used", report, "cpu_percent");
    if (summary_has_gpus(report))
        add_total(page, "GPUs used", report, "gpu_percent");
    add_total(page, "Peak memory on a node", report, "peak_memory_percent");
    add_total(page, "Time with work waiting", report, "waiting_percent");
    strv_add(page, "</dl>\n");
    if (idle) {
        idle[0] = (char)toupper((unsigned char)idle[0]);
        append(&idle, ".");
        add_element(page, "p", "bad", idle);
    }
}

static void add_advice(struct strv *page, const json_t *report)
{
    AUTO_STRV struct strv all = {0};
    const json_t *advice = json_object_get(report, "advice"), *item;
    size_t i;

    strv_add(page, "<h2>Next time</h2>\n");
    json_array_foreach (advice, i, item) {
        AUTO_STRV struct strv lines = get_strv(item, "sbatch");

        strv_add_all(&all, lines.items);
        add_element(page, "p", NULL, get_text(item, "reason"));
    }
    AUTO_FREE char *script = strv_join(&all, "\n");
    if (all.count > 0)
        add_element(page, "pre", NULL, script);
    if (json_array_size(advice) == 0)
        add_element(page, "p", "dim",
                    "These figures support no change to the request; sray-usage(7) has the rules.");
}

static bool is_any_above_zero(const json_t *report, const char *key)
{
    const json_t *point;
    size_t i;

    json_array_foreach (json_object_get(json_object_get(report, "series"), key), i, point) {
        if (json_number_value(point) > 0)
            return true;
    }
    return false;
}

static void add_plots(struct strv *page, const json_t *report)
{
    /* clang-format off */
    static const struct {
        const char *only_with; /* a series */
        struct plot plot;
    } plots[] = {
        {NULL, {"CPUs", false, {{"cpus_used", "used", "used"},
                                {"cpus_reserved", "reserved in Ray", "reserved"},
                                {"cpus", "allocated", "allocated"}}}},
        {"gpus", {"GPUs", false, {{"gpus_used", "used", "used"},
                                  {"gpus_reserved", "reserved in Ray", "reserved"},
                                  {"gpus", "allocated", "allocated"}}}},
        {NULL, {"Memory", true, {{"memory_used", "used", "used"},
                                 {"memory", "allocated", "allocated"}}}},
        {"gpu_memory_percent", {"GPU memory", false, {{"gpu_memory_percent", "% used", "used"}}}},
        {NULL, {"Nodes", false, {{"nodes", "in the cluster", "used"}}}},
        {"spilled", {"Spilled objects", true, {{"spilled", "on disk", "used"}}}},
    };
    /* clang-format on */

    strv_add(page, "<h2>Over time</h2>\n<div class=plots>\n");
    for (size_t i = 0; i < LENGTH(plots); i++) {
        if (!plots[i].only_with || is_any_above_zero(report, plots[i].only_with))
            plot_draw(page, &plots[i].plot, report);
    }
    strv_add(page, "</div>\n");
}

static struct short_text size_or_unknown(const json_t *record, const char *key)
{
    return is_known(record, key) ? size_text(get_number(record, key))
                                 : (struct short_text){"unknown"};
}

static void add_gpus(struct strv *page, const json_t *node)
{
    const json_t *gpus = json_object_get(node, "gpus"), *gpu;
    size_t i;

    strv_add(page, "<td>");
    if (json_array_size(gpus) > 0)
        plot_draw_strip(page, json_object_get(node, "gpu_percent_series"));
    json_array_foreach (gpus, i, gpu) {
        AUTO_FREE char *percent = summary_percent(gpu, "percent");

        strv_addf(page, "%s<span title=\"GPU %zu; peak memory %s\">%s</span>", i ? ", " : "", i,
                  size_or_unknown(gpu, "peak_memory").text, percent);
    }
    strv_add(page, "</td>");
}

static void add_node(struct strv *page, const json_t *node, bool has_gpus)
{
    AUTO_FREE char *cpus = summary_percent(node, "cpu_percent");
    AUTO_FREE char *name =
        format("%s%s%s%s", get_text(node, "name"), get_flag(node, "head") ? " (head)" : "",
               get_flag(node, "added") ? " (added)" : "", get_flag(node, "lost") ? " (lost)" : "");

    strv_add(page, "<tr>");
    add_element(page, "td", get_flag(node, "lost") ? "bad" : NULL, name);
    strv_addf(page, "<td>%s</td><td>", duration_text(get_number(node, "seconds")).text);
    plot_draw_strip(page, json_object_get(node, "cpu_percent_series"));
    strv_addf(page, "%s of %" PRId64 "</td>", cpus, get_number(node, "cpus"));
    if (has_gpus)
        add_gpus(page, node);
    strv_addf(page, "<td>%s of %s</td><td>%s</td></tr>\n",
              size_or_unknown(node, "peak_memory").text, size_text(get_number(node, "memory")).text,
              size_or_unknown(node, "peak_spilled").text);
}

static void add_nodes(struct strv *page, const json_t *report)
{
    bool has_gpus = summary_has_gpus(report);
    const json_t *node;
    size_t i;

    strv_addf(page,
              "<h2>Nodes</h2>\n<div class=table><table>\n<tr><th>Node<th>Time<th>CPUs used%s"
              "<th>Peak memory<th>Spilled</tr>\n",
              has_gpus ? "<th>GPUs used" : "");
    json_array_foreach (json_object_get(report, "nodes"), i, node)
        add_node(page, node, has_gpus);
    strv_add(page, "</table></div>\n");
}

static void add_events(struct strv *page, const json_t *report)
{
    const json_t *event;
    size_t i;

    strv_add(page, "<h2>Events</h2>\n<table>\n");
    json_array_foreach (json_object_get(report, "events"), i, event) {
        strv_addf(page, "<tr%s><td>%s</td>", text_is(event, "kind", "message") ? "" : " class=bad",
                  duration_text(get_number(event, "seconds")).text);
        add_element(page, "td", "text", get_text(event, "text"));
        strv_add(page, "</tr>\n");
    }
    strv_add(page, "</table>\n");
    if (get_number(report, "events_dropped") > 0)
        strv_addf(page, "<p class=dim>%s from the middle of the run are left out.</p>\n",
                  count_text(get_number(report, "events_dropped"), "event").text);
}

char *page_of_report(const json_t *report)
{
    AUTO_STRV struct strv page = {0};

    add_heading(&page, report);
    add_totals(&page, report);
    add_advice(&page, report);
    add_plots(&page, report);
    add_nodes(&page, report);
    add_events(&page, report);
    strv_add(&page, "</html>\n");
    return strv_join(&page, "");
}
