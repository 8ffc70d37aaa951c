#include "usage/plot.h"

#include <math.h>

#include "util/text.h"
#include "util/units.h"

enum {
    WIDTH = 520,
    HEIGHT = 170,
    LEFT = 62,
    RIGHT = WIDTH - 24,
    TOP = 10,
    BOTTOM = HEIGHT - 22,
    TIME_TICKS_MAX = 5,
    MARKS_MAX = 50,
    STRIP_HEIGHT = 20,
};

/* Where the points of a series go. */
struct frame {
    double left, right, bottom, per_point, per_unit;
};

/* Steps, since each point is a mean. Each run of known points is closed if it is to be filled. */
static char *path_of(const json_t *points, const struct frame *frame, bool is_filled)
{
    char *path = copy("");
    const json_t *point;
    size_t i;

    json_array_foreach (points, i, point) {
        double x = frame->left + frame->per_point * (double)i, end = x + frame->per_point;
        double y = frame->bottom - frame->per_unit * json_number_value(point);

        if (!json_is_number(point))
            continue;
        if (i == 0 || !json_is_number(json_array_get(points, i - 1)))
            append(&path, "M%.1f %.1f", x, is_filled ? frame->bottom : y);
        append(&path, "V%.1fH%.1f", y, end < frame->right ? end : frame->right);
        if (is_filled && !json_is_number(json_array_get(points, i + 1)))
            append(&path, "V%.1f", frame->bottom);
    }
    return path;
}

void plot_draw_strip(struct strv *page, const json_t *percents)
{
    double count = (double)json_array_size(percents);
    struct frame frame = {0, count, STRIP_HEIGHT, 1, STRIP_HEIGHT / 100.0};
    AUTO_FREE char *path = path_of(percents, &frame, true);

    strv_addf(page,
              "<svg class=strip viewBox=\"0 0 %.0f %d\" preserveAspectRatio=none aria-hidden=true>"
              "<path class=used d=\"%s\"/></svg>",
              count > 0 ? count : 1, STRIP_HEIGHT, path);
}

/* Negative if no point is known. */
static double highest_of(const json_t *points)
{
    const json_t *point;
    double highest = -1;
    size_t i;

    json_array_foreach (points, i, point) {
        if (json_is_number(point) && json_number_value(point) > highest)
            highest = json_number_value(point);
    }
    return highest;
}

static void draw_value_axis(struct strv *page, const struct plot *plot, double top)
{
    bool has_middle = plot->is_in_bytes || (int64_t)top % 2 == 0;

    for (int half = 0; half <= 2; half += has_middle ? 1 : 2) {
        int64_t value = (int64_t)top * half / 2;
        int y = BOTTOM - (BOTTOM - TOP) * half / 2;
        AUTO_FREE char *label = plot->is_in_bytes && value ? copy(size_text(value).text)
                                                           : format("%lld", (long long)value);

        strv_addf(page,
                  "<path class=grid d=\"M%d %dH%d\"/><text x=%d y=%d text-anchor=end>%s</text>",
                  LEFT, y, RIGHT, LEFT - 6, y + 4, label);
    }
}

static void draw_time_axis(struct strv *page, int64_t seconds, double per_second)
{
    static const int64_t steps[] = {5,    15,   30,   60,    120,   300,  600,
                                    1800, 3600, 7200, 21600, 43200, 86400};
    int64_t step = steps[0];

    for (size_t i = 1; seconds / step >= TIME_TICKS_MAX; i++)
        step = i < LENGTH(steps) ? steps[i] : 2 * step;
    for (int64_t time = 0; time <= seconds; time += step) {
        double x = LEFT + per_second * (double)time;

        strv_addf(
            page,
            "<path class=grid d=\"M%.1f %dv4\"/><text x=%.1f y=%d text-anchor=middle>%s</text>", x,
            BOTTOM, x, HEIGHT - 5, duration_text(time).text);
    }
}

static void draw_events(struct strv *page, const json_t *events, double per_second)
{
    const json_t *event;
    size_t i, drawn = 0;

    json_array_foreach (events, i, event) {
        if (text_is(event, "kind", "message") || text_is(event, "kind", "warning") ||
            drawn++ >= MARKS_MAX)
            continue;

        AUTO_FREE char *text = text_for_html(get_text(event, "text"));
        strv_addf(page, "<path class=mark d=\"M%.1f %dV%dl-4 -7h8l-4 7\"><title>%s</title></path>",
                  LEFT + per_second * get_real(event, "seconds"), BOTTOM, TOP, text);
    }
}

/* Returns the highest value. */
static double draw_legend(struct strv *page, const struct plot *plot, const json_t *series)
{
    double top = 1;

    strv_addf(page, "<figcaption><b>%s</b>", plot->title);
    for (const struct curve *curve = plot->curves; curve->key; curve++) {
        double highest = highest_of(json_object_get(series, curve->key));

        strv_addf(page, " <span><i class=%s></i>%s%s</span>", curve->style, curve->label,
                  highest < 0 ? " (unknown)" : "");
        top = fmax(top, highest);
    }
    strv_add(page, "</figcaption>");
    return ceil(top);
}

void plot_draw(struct strv *page, const struct plot *plot, const json_t *report)
{
    const json_t *series = json_object_get(report, "series");
    int64_t seconds = get_number(report, "seconds") > 0 ? get_number(report, "seconds") : 1;
    double per_second = (RIGHT - LEFT) / (double)seconds;

    strv_add(page, "<figure>");

    double top = draw_legend(page, plot, series);
    struct frame frame = {LEFT, RIGHT, BOTTOM, per_second * get_real(series, "seconds_per_point"),
                          (BOTTOM - TOP) / top};
    strv_addf(page, "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"%s over time\">", WIDTH,
              HEIGHT, plot->title);
    draw_value_axis(page, plot, top);
    draw_time_axis(page, seconds, per_second);
    for (const struct curve *curve = plot->curves; curve->key; curve++) {
        AUTO_FREE char *path =
            path_of(json_object_get(series, curve->key), &frame, curve == plot->curves);

        strv_addf(page, "<path class=%s d=\"%s\"/>", curve->style, path);
    }
    draw_events(page, json_object_get(report, "events"), per_second);
    strv_add(page, "</svg></figure>\n");
}
