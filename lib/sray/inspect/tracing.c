#include "inspect/tracing.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "inspect/frames.h"
#include "inspect/pausing.h"
#include "inspect/stacks.h"
#include "util/env.h"
#include "util/io.h"
#include "util/lines.h"
#include "util/process.h"
#include "util/procfs.h"

enum {
    BUDGET_MS = 10000,
    RUNS_AT_ONCE_MAX = 16
};

/* One run of a tool, for a thread or a whole program. */
struct run {
    struct tracing *tracing;
    json_t *subject;
    pid_t process, thread; /* the thread is 0 for a whole program */
    struct strv argv, output;
    struct lines lines;
    struct child child;
};

struct tracing {
    json_t *stacks;
    struct run *runs;
    size_t count, running;
    struct timer budget;
};

static bool on_line(void *run, const char *line)
{
    strv_add(&((struct run *)run)->output, line);
    return false;
}

static void on_ended(void *context, int status)
{
    struct run *run = context;

    (void)status; /* eu-stack fails at the end of many good stacks */
    free(lines_close(&run->lines));
    put_strv(run->subject, "output", &run->output);
    run->tracing->running--;
}

/* A thread may have gone on to another call while it waited for its turn. */
static bool must_spare(json_t *thread, pid_t process, pid_t id)
{
    const char *reason = id ? pausing_objection(process, id) : NULL;

    if (reason)
        put_text(thread, "spared", reason);
    return reason != NULL;
}

static void start(struct run *run)
{
    if (must_spare(run->subject, run->process, run->thread))
        return;

    int output = lines_open(&run->lines, on_line, run);
    pid_t pid = process_start(&(struct launch){
        .argv = run->argv.items, .input = FD_NULL, .output = output, .errors = output});

    close_fd(&output);
    run->tracing->running++;
    if (pid > 0)
        child_watch(&run->child, pid, on_ended, run);
    else
        on_ended(run, 0);
}

static void on_time_up(void *tracing)
{
    stacks_note(((struct tracing *)tracing)->stacks,
                "some C frames are missing, since reading them took too long");
}

/* A tool that is late is never killed, since it may have stopped a thread. */
static void run_all(struct tracing *tracing)
{
    cpu_set_t cpus;
    size_t most = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) + 1 : 2;

    for (size_t next = 0;
         tracing->budget.deadline && (next < tracing->count || tracing->running);) {
        if (next < tracing->count && tracing->running < most && tracing->running < RUNS_AT_ONCE_MAX)
            start(&tracing->runs[next++]);
        else
            loop_step();
    }
    tracing->runs = NULL; /* which those that are late still use */
    tracing->count = 0;
}

static bool plan(struct tracing *tracing, json_t *subject, const char *command, pid_t process,
                 pid_t thread)
{
    struct strv argv = strv_split(command, " ");
    AUTO_FREE char *tool = process_find(argv.items[0], getenv("PATH"), NULL);

    if (!tool) {
        strv_clear(&argv);
        return false;
    }
    strv_addf(&argv, "%d", thread ? thread : process);
    tracing->runs = reallocate(tracing->runs, tracing->count + 1, sizeof(*tracing->runs));
    tracing->runs[tracing->count++] = (struct run){tracing, subject, process, thread, .argv = argv};
    return true;
}

static void add_c_threads(json_t *program)
{
    pid_t pid = (pid_t)get_number(program, "pid");
    AUTO_STRV struct strv tids = procfs_threads(pid);
    json_t *threads = list_new();

    for (size_t i = 0; i < tids.count && !get_flag(program, "is_at_rest"); i++) {
        AUTO_FREE char *path = format("/proc/%d/task/%s/comm", pid, tids.items[i]);
        AUTO_FREE char *name = read_field(path, "");

        if (!name || strcmp(name, "libcluster") == 0)
            continue;

        json_t *thread = record_new();
        put_number(thread, "tid", strtol(tids.items[i], NULL, 10));
        list_add(threads, thread);
    }
    put(program, "threads", threads);
}

static void find_threads(json_t *program)
{
    AUTO_STRV struct strv output = get_strv(program, "output");
    AUTO_FREE char *answer = strv_join(&output, "\n");

    if (!json_object_get(program, "python"))
        put(program, "python", frames_from_py_spy(answer, get_number(program, "pid")));
    if (get_flag(program, "is_c"))
        add_c_threads(program);
    else
        put(program, "threads",
            json_incref(json_object_get(json_object_get(program, "python"), "threads")));
}

static void plan_threads(struct tracing *tracing, const json_t *program)
{
    const char *command =
        get_flag(program, "is_c") ? "eu-stack -1 -m -s -i -n 64 -p" : "eu-stack -1 -m -n 32 -p";
    pid_t pid = (pid_t)get_number(program, "pid");
    json_t *thread;
    size_t i;

    json_array_foreach (json_object_get(program, "threads"), i, thread) {
        pid_t tid = get_flag(thread, "is_main") ? pid : (pid_t)get_number(thread, "tid");

        if (tid && !must_spare(thread, pid, tid) && !plan(tracing, thread, command, pid, tid))
            stacks_note(tracing->stacks, "C frames need eu-stack; ask your admin for elfutils");
    }
}

static void add_thread(json_t *stacks, const json_t *program, const json_t *thread,
                       const json_t *process)
{
    AUTO_STRV struct strv output = get_strv(thread, "output"), python = get_strv(thread, "frames");
    AUTO_STRV struct strv frames = frames_from_eu_stack(&output, !get_flag(program, "is_c"));

    for (size_t i = 0; i < output.count; i++) {
        if (strstr(output.items[i], "not permitted") || strstr(output.items[i], "denied"))
            stacks_note(stacks, "some C frames are missing, since tracing is not permitted; a "
                                "debugger, or the site's kernel.yama.ptrace_scope, can cause that");
    }
    if (json_object_get(thread, "spared"))
        strv_add(&frames, get_text(thread, "spared"));
    strv_add_all(&frames, python.items);
    if (frames.count == 0)
        strv_add(&frames, "(its stack could not be read)");
    if (get_flag(program, "holds_lock"))
        strv_add(&frames, "(C code in this process holds Python's global lock)");
    stacks_add(stacks, &frames, process);
}

static void add_program(json_t *stacks, const json_t *program, const char *node)
{
    const json_t *threads = json_object_get(program, "threads"), *thread;
    json_auto_t *process = record_new();
    size_t i;

    put_text(process, "node", node);
    put_number(process, "pid", get_number(program, "pid"));
    put_textf(process, "name", "%s%s", text_is(program, "kind", "driver") ? "the driver " : "",
              get_text(program, "name"));
    put_text(process, "rank", get_text_or(json_object_get(program, "python"), "rank", NULL));
    json_array_foreach (threads, i, thread)
        add_thread(stacks, program, thread, process);
    if (!threads && !text_is(program, "kind", "idle")) {
        add_thread(stacks, program, NULL, process);
        stacks_note(stacks, "a Python that is stopped, or that runs without sray's hook, shows its "
                            "stack only to py-spy; run `pip install py-spy` in Ray's environment");
    } else if (json_array_size(threads) == 0) {
        stacks_add(stacks, &(struct strv){0}, process);
    }
}

json_t *tracing_take_stacks(const json_t *programs, const char *node)
{
    static struct tracing tracing;
    json_t *program;
    size_t i;

    tracing = (struct tracing){.stacks = stacks_new()};
    timer_start(&tracing.budget, BUDGET_MS, on_time_up, &tracing);
    json_array_foreach (programs, i, program) {
        if (!get_flag(program, "is_c") && !json_object_get(program, "python") &&
            !text_is(program, "kind", "idle"))
            plan(&tracing, program, "py-spy dump --nonblocking --json --pid",
                 (pid_t)get_number(program, "pid"), 0);
    }
    run_all(&tracing);
    json_array_foreach (programs, i, program) {
        find_threads(program);
        plan_threads(&tracing, program);
    }
    run_all(&tracing);
    timer_stop(&tracing.budget);
    json_array_foreach (programs, i, program)
        add_program(tracing.stacks, program, node);
    return tracing.stacks;
}
