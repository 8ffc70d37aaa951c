#include "util/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/message.h"

enum {
    TAIL_LINES = 12,
    TAIL_WIDTH = 400,
    LINE_MAX_SIZE = 16 << 20,
    LAST_READS = 32
};

static void deliver(struct lines *lines)
{
    for (char *line; (line = buffer_take_line(&lines->pending, &lines->searched)); free(line)) {
        if (!lines->callback(lines->context, line) || !line[strspn(line, " \t\r")])
            continue;
        if (lines->tail.count == TAIL_LINES)
            strv_remove(&lines->tail, 0);
        strv_addf(&lines->tail, "\n    %.*s", TAIL_WIDTH, line);
    }
}

static void on_readable(void *context)
{
    struct lines *lines = context;

    if (buffer_read(&lines->pending, lines->watch.fd) < 0)
        watch_change(&lines->watch, 0);
    if (lines->searched > LINE_MAX_SIZE)
        buffer_add(&lines->pending, "\n", 1);
    deliver(lines);
}

int lines_open(struct lines *lines, bool (*callback)(void *context, const char *line),
               void *context)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        die("cannot make a pipe: %s", strerror(errno));
    *lines = (struct lines){.callback = callback, .context = context};
    watch_start(&lines->watch, ends[0], EPOLLIN, on_readable, lines);
    return ends[1];
}

char *lines_close(struct lines *lines)
{
    /* The child's own children may hold the pipe open and go on writing. */
    for (int i = 0; i < LAST_READS && lines->watch.events; i++)
        on_readable(lines);
    if (buffer_size(&lines->pending))
        buffer_add(&lines->pending, "\n", 1);
    deliver(lines);
    watch_close(&lines->watch);

    char *tail = strv_join(&lines->tail, "");
    strv_clear(&lines->tail);
    return tail;
}
