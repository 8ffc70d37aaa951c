#include "inspect/dumps.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "inspect/frames.h"
#include "inspect/stacks.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/io.h"
#include "util/procfs.h"

/* These follow _sray_stacks.py. */
#define DUMPS_FOLDER "stacks"
#define THREAD_NAME "sray-stacks"
#define LAST_LINE "\nend\n"
#define SIGNAL_DUMP (SIGRTMAX - 2)
#define SIGNAL_DUMP_UNLOCKED (SIGRTMAX - 1)

enum {
    DUMP_MAX = 8 << 20,
    LOCK_PATIENCE_MS = 2000,
    UNLOCKED_PATIENCE_MS = 300,
    LOOK_EVERY_US = 10000,
    RECENT_S = 60,
};

struct question {
    json_t *program; /* NULL once it is answered */
    pid_t pid, thread;
    char *path;
};

static char *thread_field(pid_t pid, const char *tid, const char *file, const char *key)
{
    AUTO_FREE char *path = format("/proc/%d/task/%s/%s", pid, tid, file);

    return read_field(path, key);
}

static pid_t find_thread(pid_t pid)
{
    AUTO_STRV struct strv tids = procfs_threads(pid);

    for (size_t i = 0; i < tids.count; i++) {
        AUTO_FREE char *name = thread_field(pid, tids.items[i], "comm", "");

        if (name && strcmp(name, THREAD_NAME) == 0)
            return (pid_t)strtol(tids.items[i], NULL, 10);
    }
    return 0;
}

/* A container can number its threads in its own way. */
static void use_our_thread_ids(pid_t pid, const json_t *python)
{
    AUTO_STRV struct strv tids = procfs_threads(pid);
    json_auto_t *ours = record_new();
    json_t *thread;
    size_t i;

    for (i = 0; i < tids.count; i++) {
        pid_t tid = (pid_t)strtol(tids.items[i], NULL, 10);
        AUTO_FREE char *theirs = format("%d", procfs_inner_pid(tid));

        put_number(ours, theirs, tid);
    }
    json_array_foreach (json_object_get(python, "threads"), i, thread) {
        AUTO_FREE char *theirs = format("%lld", (long long)get_number(thread, "tid"));

        put_number(thread, "tid", get_number(ours, theirs));
    }
}

static bool is_in_state(pid_t pid, pid_t thread, const char *letters)
{
    AUTO_FREE char *tid = format("%d", thread), *state = thread_field(pid, tid, "status", "State:");

    return state && *state && strchr(letters, *state);
}

/* The signal goes to sray's own thread, so that none of the program's calls is interrupted. */
static bool ask(const struct question *question, int signal)
{
    return truncate(question->path, 0) == 0 &&
           syscall(SYS_tgkill, question->pid, question->thread, signal) == 0;
}

/* A signal that nobody handles would kill it. */
static bool handles(pid_t pid, int signal)
{
    AUTO_FREE char *path = format("/proc/%d/status", pid);
    AUTO_FREE char *caught = read_field(path, "SigCgt:");

    return caught && strtoull(caught, NULL, 16) >> (signal - 1) & 1;
}

/* Returns whether it has answered. A dump that was made without the lock has no last line. */
static bool take_answer(struct question *question, bool must_be_whole)
{
    AUTO_FREE char *text = question->program ? read_file(question->path, DUMP_MAX, NULL) : NULL;

    if (!text || !strstr(text, must_be_whole ? LAST_LINE : "\n"))
        return !text;

    json_t *python = frames_from_dump(text);
    use_our_thread_ids(question->pid, python);
    put(question->program, "python", python);
    put_flag(question->program, "holds_lock", !strstr(text, LAST_LINE));
    if (truncate(question->path, 0) < 0) /* then it has ended */
        put_flag(question->program, "holds_lock", false);
    question->program = NULL;
    return true;
}

static size_t await_answers(struct question *questions, size_t count)
{
    for (int64_t deadline = clock_ms() + LOCK_PATIENCE_MS;; (void)usleep(LOOK_EVERY_US)) {
        size_t silent = 0;

        for (size_t i = 0; i < count; i++)
            silent += !take_answer(&questions[i], true);
        if (silent == 0 || clock_ms() > deadline)
            return silent;
    }
}

/* Its thread has slept all this time for want of the lock, and not of a CPU. */
static bool is_locked_out(const struct question *question)
{
    struct stat file;

    return stat(question->path, &file) == 0 && file.st_size == 0 &&
           is_in_state(question->pid, question->thread, "S");
}

/* Reading frames without Python's lock is safe only because they have stood still for so long. */
static void ask_without_lock(struct question *questions, size_t count)
{
    for (struct question *question = questions; question < questions + count; question++) {
        if (question->program &&
            (!is_locked_out(question) || !handles(question->pid, SIGNAL_DUMP_UNLOCKED) ||
             !ask(question, SIGNAL_DUMP_UNLOCKED)))
            question->program = NULL;
    }
    (void)usleep(UNLOCKED_PATIENCE_MS * 1000);
    for (size_t i = 0; i < count; i++)
        take_answer(&questions[i], false);
}

void dumps_collect(const json_t *programs)
{
    AUTO_FREE struct question *questions = allocate(json_array_size(programs) * sizeof(*questions));
    json_t *program;
    size_t i, count = 0;

    json_array_foreach (programs, i, program) {
        pid_t pid = (pid_t)get_number(program, "pid");
        struct question question = {program, pid, find_thread(pid),
                                    procfs_open_file(pid, "*/" DUMPS_FOLDER "/*.dump")};

        /* One that is stopped would get its signals later, while its frames change. */
        if (question.thread && question.path && !is_in_state(pid, question.thread, "Tt") &&
            ask(&question, SIGNAL_DUMP))
            questions[count++] = question;
        else
            free(question.path);
    }
    if (await_answers(questions, count) > 0)
        ask_without_lock(questions, count);
    for (i = 0; i < count; i++)
        free(questions[i].path);
}

void dumps_ask_for_last(const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++) {
        pid_t pid = processes->items[i].stat.pid;
        pid_t thread = processes->items[i].kinship >= KIN_JOB ? find_thread(pid) : 0;

        if (thread)
            (void)syscall(SYS_tgkill, pid, thread, SIGNAL_DUMP); /* it may have ended */
    }
}

static void add_ended(json_t *stacks, const char *path, const char *node)
{
    AUTO_FREE char *text = read_file(path, DUMP_MAX, NULL);
    json_auto_t *python = frames_from_dump(text ? text : ""), *process = record_new();
    const json_t *thread;
    size_t i;

    put_text(process, "node", node);
    put_number(process, "pid", strtol(path_leaf(path), NULL, 10));
    json_array_foreach (json_object_get(python, "threads"), i, thread) {
        AUTO_STRV struct strv frames = get_strv(thread, "frames");

        stacks_add(stacks, &frames, process);
    }
}

json_t *dumps_of_ended(const char *folder, const char *node)
{
    AUTO_FREE char *dumps = format("%s/" DUMPS_FOLDER, folder);
    AUTO_STRV struct strv names = list_folder(dumps);
    json_t *stacks = stacks_new();

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format("%s/%s", dumps, names.items[i]);
        struct stat file;

        if (stat(path, &file) == 0 && file.st_size > 0 && time(NULL) - file.st_mtime < RECENT_S)
            add_ended(stacks, path, node);
    }
    return stacks;
}
