#include "cluster/driver/progress_display.h"

#include "cluster/api/request.h"
#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FIRST_LINE_NS (2 * NS_PER_SECOND) /* each later pause is as long as the run so far */
#define LONGEST_PAUSE_NS (60 * NS_PER_SECOND)

enum {
    BAR_WIDTH = 20,
    LINE_SIZE = 256
};

static bool is_among(const char *word, const char *const words[static 4])
{
    for (size_t i = 0; i < 4; i++) {
        if (strcasecmp(word, words[i]) == 0)
            return true;
    }
    return false;
}

int progress_display_open(struct progress_display *display, int64_t now)
{
    static const char *const on[] = {"1", "on", "true", "yes"}, *const off[] = {"0", "off", "false",
                                                                                "no"};
    const char *value = getenv("CLUSTER_PROGRESS"), *terminal = getenv("TERM");
    char word[8] = "", rest;

    if (value && sscanf(value, "%7s %c", word, &rest) == 2)
        word[0] = '?';
    if (*word && !is_among(word, on) && !is_among(word, off))
        return fail(CLUSTER_EINVAL, "CLUSTER_PROGRESS is '%.32s'; set it to 1 or 0", value);
    *display = (struct progress_display){
        .is_on = is_among(word, on),
        .is_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
        .started_at = now,
        .shown_at = now};
    return 0;
}

static void print_duration(FILE *line, double seconds, const char *what)
{
    long whole = (long)(seconds < 1e9 ? seconds + 0.5 : 1e9);

    (void)fprintf(line, ", %ld:%02ld:%02ld %s", whole / 3600, whole / 60 % 60, whole % 60, what);
}

/* A line that is too long is cut short, which is no failure. */
static void describe(const struct progress_display *display, const struct progress *progress,
                     FILE *line)
{
    size_t finished = display->shown_finished, total = display->shown_total;
    size_t failed = progress->failed, resumed = progress->resumed;
    double share = (double)finished / (double)total;
    double seconds = (double)(display->shown_at - display->started_at) / (double)NS_PER_SECOND;

    if (display->is_terminal)
        (void)fprintf(line, "[%-*.*s] ", BAR_WIDTH, (int)(share * BAR_WIDTH),
                      "####################");
    else
        (void)fputs("libcluster: ", line);
    (void)fprintf(line, "%zu of %zu done (%d%%)", finished, total, (int)(share * 100));
    if (failed)
        (void)fprintf(line, ", %zu failed", failed);
    if (finished == total || finished <= resumed)
        print_duration(line, seconds, "elapsed");
    else
        print_duration(line, seconds * (double)(total - finished) / (double)(finished - resumed),
                       "left");
    if (resumed)
        (void)fprintf(line, ", %zu from the journal", resumed);
}

/* Progress that cannot be shown is no reason to stop the work. */
static void show(struct progress_display *display, const struct progress *progress, bool is_last)
{
    char text[LINE_SIZE] = "";
    FILE *line = fmemopen(text, sizeof text - 1, "w");
    struct winsize window;

    if (!line)
        return;
    describe(display, progress, line);
    (void)fclose(line);
    if (!display->is_terminal) {
        (void)dprintf(STDERR_FILENO, "%s\n", text);
        return;
    }

    /* The program is about to print its results, which must not land on the bar. */
    bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col;
    display->has_open_line = !is_last && display->shown_finished < display->shown_total;
    (void)dprintf(STDERR_FILENO, "\r%.*s\033[K%s", has_width ? window.ws_col - 1 : LINE_SIZE, text,
                  display->has_open_line ? "\r" : "\n");
}

void progress_display_update(struct progress_display *display, const struct progress *progress,
                             int64_t now, bool is_last)
{
    size_t finished = progress->finished, total = progress->total;
    int64_t pause = display->shown_at - display->started_at;
    bool has_news = finished != display->shown_finished || total != display->shown_total;

    pause = pause < FIRST_LINE_NS      ? FIRST_LINE_NS
            : pause < LONGEST_PAUSE_NS ? pause
                                       : LONGEST_PAUSE_NS;
    if (!display->is_on || !total || !(has_news || display->has_open_line) ||
        !(is_last || display->is_terminal || now - display->shown_at >= pause))
        return;
    display->shown_at = now;
    display->shown_finished = finished < total ? finished : total;
    display->shown_total = total;
    show(display, progress, is_last);
}
