/* Plots of a report's series, as SVG elements that page.c styles. Each call adds to a page's parts.
 */
#ifndef SRAY_USAGE_PLOT_H
#define SRAY_USAGE_PLOT_H

#include "util/record.h"

enum {
    PLOT_CURVES_MAX = 3
};

struct curve {
    const char *key; /* in the report's "series"; NULL ends a list */
    const char *label;
    const char *style; /* a class of the page's */
};

struct plot {
    const char *title;
    bool is_in_bytes;
    struct curve curves[PLOT_CURVES_MAX + 1]; /* the first is filled */
};

/* A figure with its legend, and a mark at each event that is more than a message. */
void plot_draw(struct strv *page, const struct plot *plot, const json_t *report);

/* A small plot with no axes, of a list of percentages. */
void plot_draw_strip(struct strv *page, const json_t *percents);

#endif
