#include "inspect/frames.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "util/files.h"

enum {
    NAME_MAX_SHOWN = 160
};

/* ---- Python ---- */

struct thread {
    struct strv frames;
    size_t users_depth; /* how many, from the innermost, reach the last that is not plumbing */
    bool is_main, is_idle;
};

static bool is_plumbing(const char *file)
{
    static const char *const patterns[] = {
        "*/ray/_private/*",        "*-packages/ray/*",       "*/_sray_*.py",
        "*/python3*/threading.py", "*/python3*/queue.py",    "*/python3*/selectors.py",
        "*/python3*/signal.py",    "*/python3*/asyncio/*",   "*/python3*/concurrent/*",
        "<frozen runpy>",          "*/job-*/fork_server.py", "*/job-*/launch.py",
    };

    for (size_t i = 0; i < LENGTH(patterns); i++) {
        if (fnmatch(patterns[i], file, 0) == 0)
            return true;
    }
    return false;
}

static void add_frame(struct thread *thread, const char *function, const char *file, long line)
{
    const char *package = strstr(file, "-packages/");

    /* The first are around each of Ray's calls. */
    if (fnmatch("*/ray/_private/*_hook.py", file, 0) == 0 || strstr(file, "/_sray_stacks.py"))
        return;
    thread->is_idle |= thread->frames.count == 0 && strcmp(function, "main_loop") == 0;
    strv_addf(&thread->frames, "%s (%s:%ld)", function,
              package ? package + strlen("-packages/") : file, line);
    if (!is_plumbing(file))
        thread->users_depth = thread->frames.count;
}

/* A main thread that is stuck inside Ray matters too. */
static void add_thread(json_t *process, struct thread *thread, int64_t tid)
{
    while (thread->users_depth > 0 && thread->frames.count > thread->users_depth)
        strv_remove(&thread->frames, thread->users_depth);
    if (thread->users_depth > 0 || (thread->is_main && !thread->is_idle && thread->frames.count)) {
        json_t *record = record_new();

        put_strv(record, "frames", &thread->frames);
        put_number(record, "tid", tid);
        put_flag(record, "is_main", thread->is_main);
        list_add(json_object_get(process, "threads"), record);
    }
    strv_clear(&thread->frames);
    *thread = (struct thread){0};
}

static json_t *process_new(void)
{
    json_t *process = record_new();

    put(process, "threads", list_new());
    return process;
}

/* After `  File "`, a line reads: PATH", line NUMBER in FUNCTION */
static void read_frame(struct thread *thread, const char *text)
{
    const char *end = strstr(text, "\", line "), *function = end ? strstr(end, " in ") : NULL;

    if (!function)
        return;

    AUTO_FREE char *file = copy_part(text, (size_t)(end - text));
    add_frame(thread, function + strlen(" in "), file, strtol(end + strlen("\", line "), NULL, 10));
}

json_t *frames_from_dump(const char *text)
{
    AUTO_STRV struct strv lines = strv_split(text, "\n"), seen = {0};
    json_auto_t *tids = record_new();
    json_t *process = process_new();
    struct thread thread = {0};
    int64_t tid = 0;

    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        AUTO_STRV struct strv words = strv_split(line, " ");
        bool is_heading = starts_with(line, "Thread 0x") || starts_with(line, "Current thread 0x");
        const char *id = is_heading ? words.items[line[0] == 'C' ? 2 : 1] : NULL;

        if (starts_with(line, "  File \"")) {
            read_frame(&thread, line + strlen("  File \""));
        } else if (is_heading && strv_contains(&seen, id)) {
            break;
        } else if (is_heading) {
            add_thread(process, &thread, tid);
            strv_add(&seen, id);
            tid = get_number(tids, id);
        } else if (words.count == 3 && starts_with(line, "tid ")) {
            put_number(tids, words.items[1], strtol(words.items[2], NULL, 10));
        } else if (words.count == 2 && starts_with(line, "rank ")) {
            put_text(process, "rank", words.items[1]);
        }
    }
    thread.is_main = true; /* the oldest comes last */
    add_thread(process, &thread, tid);
    return process;
}

json_t *frames_from_py_spy(const char *json, int64_t pid)
{
    json_auto_t *threads = json_loads(json, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *given, *frame;
    size_t i, k;

    if (!json_is_array(threads))
        return NULL;

    json_t *process = process_new();
    json_array_foreach (threads, i, given) {
        int64_t tid = get_number(given, "os_thread_id");
        struct thread thread = {.is_main =
                                    tid == pid || text_is(given, "thread_name", "MainThread")};

        json_array_foreach (json_object_get(given, "frames"), k, frame)
            add_frame(&thread, get_text(frame, "name"), get_text(frame, "filename"),
                      get_number(frame, "line"));
        add_thread(process, &thread, 0); /* without stopping it, py-spy only guesses the ids */
    }
    return process;
}

/* ---- C and C++ ---- */

/* Without its version, parameters and template arguments, which can run to pages. */
static char *short_name(const char *name, size_t length)
{
    char *kept = allocate(NAME_MAX_SHOWN + 1);
    size_t count = 0;
    int depth = 0;

    for (size_t i = 0; i < length && name[i] != '@' && count < NAME_MAX_SHOWN; i++) {
        bool opens = name[i] == '<' || name[i] == '(', closes = name[i] == '>' || name[i] == ')';

        if (!opens && !closes && depth == 0)
            kept[count++] = name[i];
        depth += opens - (closes && depth > 0);
    }
    return kept;
}

/* A frame reads "#N ADDRESS [NAME] - MODULE", and its source may follow as "    FILE:LINE:COLUMN".
 */
struct strv frames_from_eu_stack(const struct strv *lines, bool is_python)
{
    struct strv frames = {0};

    for (size_t i = 0; i < lines->count; i++) {
        const char *address = lines->items[i][0] == '#' ? strstr(lines->items[i], " 0x") : NULL;
        const char *start = address ? strchr(address + 1, ' ') : NULL;
        const char *module = start ? strstr(start, " - ") : NULL;
        const char *next = i + 1 < lines->count ? lines->items[i + 1] : "";

        if (!module)
            continue;

        AUTO_FREE char *name =
            short_name(start + 1, module > start ? (size_t)(module - start - 1) : 0);
        AUTO_STRV struct strv source =
            strv_split(starts_with(next, "    ") ? path_leaf(next) : "", " :");
        bool is_interpreter = strstr(path_leaf(module), "python3") || starts_with(name, "__Pyx_") ||
                              strstr(module, "/_raylet.so");

        if (is_python && starts_with(name, "_PyEval_Eval"))
            break;
        if (!*name || (is_python && is_interpreter))
            continue;
        if (source.count >= 2)
            strv_addf(&frames, "%s (%s:%s)", name, source.items[0], source.items[1]);
        else
            strv_addf(&frames, "%s (%s)", name, path_leaf(module + strlen(" - ")));
        if (strcmp(name, "main") == 0)
            break;
    }
    return frames;
}
