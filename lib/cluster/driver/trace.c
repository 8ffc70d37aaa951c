#include "cluster/driver/trace.h"

#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    NAME_ROOM = 6 * 2 * NAME_SIZE + 8, /* every byte of two names may need an escape */
    EVENT_ROOM = 4 * NAME_ROOM,
    BUFFER_SIZE = 256 << 10
};

/* Not a FILE, which the child of a fork() would write out a second time when it exits. */
struct trace {
    int fd;
    int64_t origin;
    uint64_t spans;
    size_t used;
    char path[PATH_MAX];
    char buffer[BUFFER_SIZE];
};

static void add(struct trace *trace, const char *format, ...) PRINTF_LIKE(2);

/* The caller has made sure of the room. */
static void add(struct trace *trace, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length =
        vsnprintf(trace->buffer + trace->used, BUFFER_SIZE - trace->used, format, arguments);
    va_end(arguments);
    trace->used += length > 0 ? (size_t)length : 0;
}

/* JSON cannot carry a name that is not UTF-8. */
static void add_name(struct trace *trace, const char *key, const char *name)
{
    json_t *string = json_string(name);

    add(trace, "\"%s\":", key);

    size_t size =
        string ? json_dumpb(string, trace->buffer + trace->used, NAME_ROOM, JSON_ENCODE_ANY) : 0;
    if (size && size <= NAME_ROOM)
        trace->used += size;
    else
        add(trace, "\"?\"");
    json_decref(string);
}

/* Times are in microseconds. Integers keep the program's locale out of them. */
static void add_time(struct trace *trace, const char *key, int64_t ns)
{
    ns = ns > 0 ? ns : 0;
    add(trace, ",\"%s\":%" PRId64 ".%03" PRId64, key, ns / NS_PER_US, ns % NS_PER_US);
}

static void start_event(struct trace *trace, const char *name, char phase,
                        const struct observation *seen)
{
    add(trace, ",\n{");
    add_name(trace, "name", name);
    add(trace, ",\"ph\":\"%c\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64, phase, seen->host,
        seen->worker);
}

static void add_label(struct trace *trace, const char *what, const struct observation *seen)
{
    start_event(trace, what, 'M', seen);
    add(trace, ",\"args\":{");
    add_name(trace, "name", seen->name);
    add(trace, "}}");
}

static void add_details(struct trace *trace, const struct observation *seen)
{
    add(trace, ",\"args\":{\"outcome\":\"%s\"", cluster_strerror(seen->code));
    if (seen->items)
        add(trace, ",\"items\":%" PRIu32, seen->items);
    if (seen->kind == OBSERVED_TRANSFER) {
        add(trace, ",\"bytes\":%" PRIu64 ",", seen->bytes);
        add_name(trace, "from", seen->from);
    }
    add(trace, "}}");
}

static void add_run(struct trace *trace, const struct observation *seen)
{
    start_event(trace, seen->name, 'X', seen);
    add(trace, ",\"cat\":\"task\"");
    add_time(trace, "ts", seen->start - trace->origin);
    add_time(trace, "dur", seen->end - seen->start);
    add_details(trace, seen);
}

/* These overlap, so each is a pair of events with an id, which a viewer gives a row of its own. */
static void add_span(struct trace *trace, const char *category, const struct observation *seen)
{
    trace->spans++;
    for (const char *phase = "be"; *phase; phase++) {
        start_event(trace, seen->name, *phase, seen);
        add(trace, ",\"cat\":\"%s\",\"id2\":{\"local\":\"0x%" PRIx64 "\"}", category, trace->spans);
        add_time(trace, "ts", (*phase == 'b' ? seen->start : seen->end) - trace->origin);
        if (*phase == 'b')
            add_details(trace, seen);
        else
            add(trace, "}");
    }
}

void trace_write(struct trace *trace, const struct observation *seen)
{
    if (!trace || trace->fd < 0)
        return;
    if (seen->kind == OBSERVED_HOST)
        add_label(trace, "process_name", seen);
    else if (seen->kind == OBSERVED_WORKER)
        add_label(trace, "thread_name", seen);
    else if (seen->kind == OBSERVED_RUN)
        add_run(trace, seen);
    else if (seen->kind == OBSERVED_PYTHON_RUN || seen->kind == OBSERVED_TRANSFER)
        add_span(trace, seen->kind == OBSERVED_TRANSFER ? "transfer" : "python", seen);
    if (BUFFER_SIZE - trace->used < EVENT_ROOM)
        trace_flush(trace);
}

void trace_flush(struct trace *trace)
{
    char reason[128];

    if (!trace)
        return;
    if (trace->fd >= 0 && write_all(trace->fd, trace->buffer, trace->used) < 0) {
        (void)dprintf(STDERR_FILENO, "libcluster: the trace %s ends early: %s\n", trace->path,
                      strerror_r(errno, reason, sizeof reason));
        close_fd(&trace->fd);
    }
    trace->used = 0;
}

int trace_open(struct trace **opened, int64_t now)
{
    static atomic_uint clusters;
    const char *path = secure_getenv("CLUSTER_TRACE");
    char reason[128];

    *opened = NULL;
    if (!path || !*path)
        return 0;

    struct trace *trace = malloc(sizeof *trace);
    if (!trace)
        return fail_memory();
    trace->origin = now;
    trace->spans = trace->used = 0;

    /* A path that is cut short is too long to be opened. */
    unsigned number = ++clusters;
    (void)snprintf(trace->path, sizeof trace->path, number > 1 ? "%s.%u" : "%s", path, number);
    trace->fd = open(trace->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (trace->fd < 0) {
        error_set("CLUSTER_TRACE: cannot write %.500s: %s", trace->path,
                  strerror_r(errno, reason, sizeof reason));
        free(trace);
        return CLUSTER_ESYSTEM;
    }
    add(trace, "[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":0,\"tid\":0,"
               "\"args\":{\"name\":\"driver\"}}");
    *opened = trace;
    return 0;
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    add(trace, "\n]\n");
    trace_flush(trace);
    close_fd(&trace->fd);
    free(trace);
}
