#include "inspect/programs.h"

#include <stdlib.h>
#include <string.h>

#include "util/activity.h"
#include "util/files.h"
#include "util/io.h"
#include "util/parse.h"

#define TITLE_OF_WORKER "ray::"
enum {
    ACTIVITY_MAX = 32 << 20
};

struct search {
    const char *folder_name;
    json_t *waiting;
    bool has_c_driver;
};

static json_t *program_new(const char *kind, const char *name)
{
    json_t *program = record_new();

    put_text(program, "kind", kind);
    put_text(program, "name", name);
    return program;
}

/* A short name for a Python's command line, without its arguments. */
static char *script_name(const struct strv *words)
{
    const char *program = words->count > 0 ? path_leaf(words->items[0]) : "?";

    for (size_t i = 1; i < words->count && starts_with(program, "python"); i++) {
        const char *word = words->items[i];

        if (strcmp(word, "-c") == 0 || strcmp(word, "-") == 0)
            break;
        if (word[0] != '-' && !list_has("-W,-X", words->items[i - 1]))
            return copy(path_leaf(word));
    }
    return copy(program);
}

static void add_waiting(json_t *waiting, const struct activity_row *row, enum activity_count count,
                        const char *reason)
{
    if (!waiting || row->counts[count] <= 0)
        return;

    json_t *record = program_new(row->of_actor ? "call" : "task", row->name);
    put_number(record, "count", row->counts[count]);
    put_text(record, "reason", reason);
    list_add(waiting, record);
}

static json_t *as_c_program(struct search *search, pid_t pid, const struct strv *words)
{
    AUTO_FREE char *path = procfs_open_file(pid, "/memfd:libcluster-1-*");
    AUTO_FREE char *file = path ? path_read_link(path) : NULL;
    size_t size = 0;
    AUTO_FREE struct activity_row *rows =
        file ? (void *)read_file(path, ACTIVITY_MAX, &size) : NULL;
    const struct activity_row *running = NULL, *actor = NULL;

    if (!rows)
        return NULL;
    for (struct activity_row *row = rows; row < rows + size / sizeof(*row); row++) {
        row->name[sizeof(row->name) - 1] = '\0';
        running = row->counts[ACTIVITY_RUNNING] > 0 ? row : running;
        actor = row->counts[ACTIVITY_ACTORS] > 0 ? row : actor;
        add_waiting(search->waiting, row, ACTIVITY_PARKED, "waits for its inputs");
        add_waiting(search->waiting, row, ACTIVITY_QUEUED,
                    row->of_actor ? "waits for its actor" : "waits for a free worker");
    }

    bool is_driver = strstr(file, ACTIVITY_OF_DRIVER) != NULL;
    const struct activity_row *shown = running ? running : actor;
    AUTO_FREE char *name = shown ? copy(shown->name) : script_name(words);
    json_t *program = program_new(is_driver         ? "driver"
                                  : !shown          ? "idle"
                                  : shown->of_actor ? "actor"
                                                    : "task",
                                  name);
    search->has_c_driver |= is_driver;
    put_flag(program, "is_c", true);
    put_flag(program, "is_at_rest", !is_driver && !running);
    return program;
}

/* Ray's own, and those that only serve libcluster's. */
static bool is_helper(const struct search *search, const char *name)
{
    return list_has("DashboardAgent,RuntimeEnvAgent", name) || starts_with(name, "IDLE_") ||
           starts_with(name, "libcluster:") ||
           (search->has_c_driver && starts_with(name, "DriverService"));
}

/* `owner` is the program that started it, or NULL. */
static json_t *identify(struct search *search, const struct process *process, const json_t *owner)
{
    pid_t pid = process->stat.pid;

    if (process->kinship == KIN_OTHER_JOB || (owner && process->stat.is_forked) ||
        list_has("raylet,gcs_server,sray,srun", process->stat.name))
        return NULL;

    AUTO_STRV struct strv words = procfs_strings(pid, "cmdline");
    if (words.count > 0 && starts_with(words.items[0], TITLE_OF_WORKER)) {
        const char *name = words.items[0] + strlen(TITLE_OF_WORKER);

        if (process->kinship != KIN_RAY || is_helper(search, name))
            return NULL;
        return program_new(strcmp(name, "IDLE") == 0 ? "idle" : "worker", name);
    }
    json_t *in_c = process->kinship >= KIN_JOB ? as_c_program(search, pid, &words) : NULL;
    if (in_c || get_flag(owner, "is_c") || (process->kinship == KIN_RAY && !owner))
        return in_c;

    /* Each driver has its log open, and so may the programs that it has started. */
    AUTO_FREE char *pattern =
        format("*/%s/*/python-core-driver-*_%d.log", search->folder_name, procfs_inner_pid(pid));
    AUTO_FREE char *log = procfs_open_file(pid, pattern);
    AUTO_FREE char *name = script_name(&words);
    return log ? program_new("driver", name) : NULL;
}

json_t *programs_find(const struct processes *processes, const char *folder, json_t *waiting)
{
    AUTO_FREE json_t **owners = allocate(processes->count * sizeof(json_t *));
    struct search search = {path_leaf(folder), .waiting = waiting};
    json_t *programs = list_new();

    for (size_t i = 0; i < processes->count; i++) {
        const struct process *process = &processes->items[i];
        json_t *owner = process->parent ? owners[process->parent - processes->items] : NULL;
        json_t *program = identify(&search, process, owner);

        if (program) {
            put_number(program, "pid", process->stat.pid);
            list_add(programs, program);
        }
        if (!(owners[i] = program ? program : owner))
            continue;
        put_real(owners[i], "cpus", get_real(owners[i], "cpus") + process->cpus);
        put_number(owners[i], "memory", get_number(owners[i], "memory") + process->memory);
    }
    return programs;
}

static int by_count(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int64_t more = get_number(b, "count") - get_number(a, "count");

    return more ? (more > 0) - (more < 0) : strcmp(get_text(a, "name"), get_text(b, "name"));
}

static void add_to_sum(json_t *sum, const json_t *program)
{
    put_number(sum, "count",
               get_number(sum, "count") +
                   (is_known(program, "count") ? get_number(program, "count") : 1));
    put_text(sum, "reason", get_text_or(program, "reason", NULL));
    if (is_known(program, "memory")) {
        put_real(sum, "cpus", get_real(sum, "cpus") + get_real(program, "cpus"));
        put_number(sum, "memory", get_number(sum, "memory") + get_number(program, "memory"));
    }
    if (!is_known(program, "node"))
        return;
    if (!is_known(sum, "nodes"))
        put(sum, "nodes", list_new());

    json_t *nodes = json_object_get(sum, "nodes"), *node = json_object_get(program, "node");
    if (!json_equal(json_array_get(nodes, json_array_size(nodes) - 1), node))
        list_add(nodes, json_incref(node));
}

json_t *programs_merge(const json_t *programs)
{
    AUTO_FREE json_t **sums = allocate(json_array_size(programs) * sizeof(json_t *));
    json_auto_t *by_key = record_new();
    json_t *merged = list_new();
    const json_t *program;
    size_t i, count = 0;

    json_array_foreach (programs, i, program) {
        const char *kind = get_text(program, "kind");
        const char *name = strcmp(kind, "idle") == 0 ? "" : get_text(program, "name");
        AUTO_FREE char *key = format("%s\n%s\n%s", kind, get_text(program, "reason"), name);

        if (!json_object_get(by_key, key))
            put(by_key, key, sums[count++] = program_new(kind, name));
        add_to_sum(json_object_get(by_key, key), program);
    }
    qsort(sums, count, sizeof(json_t *), by_count);
    for (i = 0; i < count; i++)
        list_add(merged, json_incref(sums[i]));
    return merged;
}
