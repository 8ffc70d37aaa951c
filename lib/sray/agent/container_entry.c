#include "agent/container_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ray/environment.h"
#include "ray/folder.h"
#include "util/env.h"
#include "util/io.h"
#include "util/process.h"
#include "util/procfs.h"

enum {
    ENTRY_MAX = 16 << 20,
    LOOK_EVERY_MS = 20,
    ENDING_PATIENCE_MS = 10000,
    SAVING_PATIENCE_MS = 3600000,
};

json_t *container_entry_new(pid_t pid, pid_t srun, const struct strv *given, const char *folder)
{
    AUTO_STRV struct strv inside = procfs_strings(pid, "environ"), outside = {0}, set = {0},
                          unset = {0};
    AUTO_FREE char *directory = procfs_link(pid, "cwd");
    json_t *entry = record_new();

    strv_add_all(&outside, given->items);
    environment_make_portable(&outside);
    environment_make_portable(&inside);
    for (size_t i = 0; i < inside.count; i++) {
        if (!strv_contains(&outside, inside.items[i]))
            strv_add(&set, inside.items[i]);
    }
    for (size_t i = 0; i < outside.count; i++) {
        AUTO_FREE char *name = env_name(outside.items[i]);

        if (!env_get(&inside, name))
            strv_add(&unset, name);
    }
    put_number(entry, "pid", pid);
    put_number(entry, "srun", srun);
    put_text(entry, "folder", folder);
    put_text(entry, "directory", directory ? directory : "/");
    put_strv(entry, "set", &set);
    put_strv(entry, "unset", &unset);
    return entry;
}

char *container_entry_pipe(const char *folder)
{
    return format("%s/" FOLDER_CONTAINER_PIPE, folder);
}

/* Linux opens a pipe for both reading and writing without waiting for another process. */
int container_entry_make_pipe(const char *folder)
{
    AUTO_FREE char *path = container_entry_pipe(folder);

    if ((unlink(path) < 0 && errno != ENOENT) || mkfifo(path, S_IRUSR | S_IWUSR) < 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

int container_entry_store(const json_t *entry)
{
    AUTO_FREE char *path = format("%s/" FOLDER_CONTAINER, get_text(entry, "folder"));
    AUTO_FREE char *text = record_encode(entry);

    return write_file(path, S_IRUSR | S_IWUSR, text, strlen(text));
}

json_t *container_entry_hold(const char *folder, int *pipe)
{
    AUTO_FREE char *path = format("%s/" FOLDER_CONTAINER, folder), *text = NULL;
    AUTO_FREE char *pipe_path = container_entry_pipe(folder);
    size_t size;

    *pipe = open(pipe_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC); /* which fails if it has ended */
    if (*pipe >= 0)
        text = read_file(path, ENTRY_MAX, &size);

    json_t *entry = text ? record_decode(text, size) : NULL;
    if (!entry)
        close_fd(pipe);
    return entry;
}

static bool await_end(pid_t pid, int64_t patience_ms)
{
    for (int64_t waited = 0; waited < patience_ms; waited += LOOK_EVERY_MS) {
        AUTO_FREE char *program = procfs_link(pid, "exe");

        if (!program)
            return true;
        (void)usleep(LOOK_EVERY_MS * 1000); /* a signal that cuts it short does no harm */
    }
    return false;
}

void container_entry_release(const json_t *entry, int *pipe)
{
    close_fd(pipe);
    if (await_end((pid_t)get_number(entry, "pid"), ENDING_PATIENCE_MS))
        await_end((pid_t)get_number(entry, "srun"), SAVING_PATIENCE_MS);
}

void container_entry_apply(const json_t *entry, struct strv *env)
{
    AUTO_STRV struct strv set = get_strv(entry, "set"), unset = get_strv(entry, "unset");

    for (size_t i = 0; i < unset.count; i++)
        env_unset(env, unset.items[i]);
    env_merge(env, &set);
}

char *container_entry_path(const json_t *entry, const char *path)
{
    return entry ? format("/proc/%d/root%s", (int)get_number(entry, "pid"), path) : copy(path);
}

/* `command` keeps a name that this sh holds read-only from ending it. */
static void add_lines(char **script, const char *verb, const struct strv *env, bool has_values)
{
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *name = env_name(env->items[i]);
        AUTO_FREE char *word = shell_quote(has_values ? env->items[i] : name);

        if (strcmp(name, "PWD") != 0)
            append(script, "command %s %s 2>/dev/null\n", verb, word);
    }
}

/* `enroot exec` gives the environment of the process that waits. This puts the command's in its
 * place, and is a file because every user of the node can read a command line. */
static char *build_script(pid_t pid, const struct strv *env, const char *directory)
{
    AUTO_STRV struct strv of_container = procfs_strings(pid, "environ");
    AUTO_FREE char *place = shell_quote(directory);
    char *script = copy("rm -f \"$0\" 2>/dev/null\n");

    append(&script, "cd %s || exit 126\n", place);
    add_lines(&script, "unset", &of_container, false);
    add_lines(&script, "export", env, true);
    append(&script, "exec \"$@\"\n");
    return script;
}

int container_entry_wrap(const json_t *entry, struct strv *argv, struct strv *env,
                         const char *directory)
{
    pid_t pid = (pid_t)get_number(entry, "pid");
    AUTO_FREE char *script = build_script(pid, env, directory);
    AUTO_FREE char *path = folder_new_path(get_text(entry, "folder"));
    AUTO_FREE char *search_path = format("%s:/usr/local/bin:/usr/bin", getenv_or("PATH", "/bin"));
    AUTO_FREE char *enroot = process_find("enroot", search_path, NULL);
    struct strv words = {0};

    if (write_file(path, S_IRUSR | S_IWUSR, script, strlen(script)) < 0)
        return -1;
    strv_add_all(&words, (char *[]){enroot ? enroot : "enroot", "exec", NULL});
    strv_addf(&words, "%d", pid);
    strv_add_all(&words, (char *[]){"sh", path, NULL});
    strv_add_all(&words, argv->items);
    strv_clear(argv);
    strv_clear(env);
    *argv = words;
    *env = env_current();
    env_set(env, "PATH", search_path);
    return 0;
}
