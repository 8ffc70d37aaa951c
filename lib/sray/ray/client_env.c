#include "ray/client_env.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ray/environment.h"
#include "ray/hook.h"
#include "slurm/pyxis.h"
#include "slurm/settings.h"
#include "util/files.h"
#include "util/io.h"
#include "util/limits.h"
#include "util/message.h"
#include "util/mounts.h"
#include "util/procfs.h"

#define DEFAULT_PYTHON "python3"
#define RAYS_COMMAND "ray"
enum {
    SMALL_FILE_MAX = 1 << 16,
    SETUP_MAX = 1 << 20,
    REPORT_MAX = 16 << 20,
};

static json_t *client_env_new(const char *python, struct strv *env, const char *directory,
                              const char *origin)
{
    json_t *client_env = record_new();

    put_text(client_env, "tmpdir", environment_chosen_tmpdir(env));
    environment_make_portable(env);
    put_text(client_env, "python", python);
    put_strv(client_env, "env", env);
    put_text(client_env, "directory", directory);
    put_text(client_env, "origin", origin);
    return client_env;
}

static bool is_python(const char *path)
{
    return path && starts_with(path_leaf(path), "python");
}

/* The path, if the process sees such a file. Links stay: they are how a venv is known. */
static char *seen_by(pid_t pid, const char *directory, const char *path)
{
    while (starts_with(path, "./"))
        path += 2;

    AUTO_FREE char *whole = path[0] == '/' ? copy(path) : format("%s/%s", directory, path);
    AUTO_FREE char *through_proc = format("/proc/%d/root%s", pid, whole);
    return lstat(through_proc, &(struct stat){0}) == 0 ? copy(whole) : NULL;
}

static char *look_up(pid_t pid, const char *name, const struct strv *env, const char *directory)
{
    const char *search_path = env_get(env, "PATH"), *first_directory = env_get(env, "PWD");
    AUTO_STRV struct strv folders = strv_split(search_path ? search_path : "/usr/bin", ":");
    char *found = NULL;

    if (strchr(name, '/')) {
        found = seen_by(pid, first_directory ? first_directory : directory, name);
        return found ? found : seen_by(pid, directory, name);
    }
    for (size_t i = 0; i < folders.count && !found; i++) {
        AUTO_FREE char *path = format("%s/%s", folders.items[i], name);

        found = seen_by(pid, directory, path);
    }
    return found;
}

/* In a venv, /proc/PID/exe names the base interpreter, so it is the last resort. */
static char *interpreter_of(pid_t pid, const struct strv *argv, const struct strv *env,
                            const char *directory)
{
    char *found = is_python(argv->items[0]) ? look_up(pid, argv->items[0], env, directory) : NULL;

    if (found)
        return found;

    char *program = procfs_link(pid, "exe");
    found = look_up(pid, DEFAULT_PYTHON, env, directory);
    if (is_python(program) && !(found && is_same_file(found, program))) {
        free(found);
        return program;
    }
    free(program);
    return found ? found : copy(DEFAULT_PYTHON);
}

/* A venv that takes Ray from the environment below it has no `ray` command of its own. That one's
 * first line names the base interpreter, but the user's drivers will run in the venv. */
static char *venv_on_top_of(const char *python, const struct strv *env)
{
    const char *venv = env_get(env, "VIRTUAL_ENV");
    AUTO_FREE char *path = venv ? format("%s/pyvenv.cfg", venv) : NULL;
    AUTO_FREE char *text = path ? read_file(path, SMALL_FILE_MAX, NULL) : NULL;
    AUTO_STRV struct strv lines = strv_split(text ? text : "", "\n");
    AUTO_FREE char *folder = path_parent(python), *home = format("home = %s", folder);

    if (!strv_contains(&lines, home) ||
        !strv_contains(&lines, "include-system-site-packages = true"))
        return NULL;
    return format("%s/bin/python", venv);
}

static pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *path = format("/proc/%d/status", pid);

    return (pid_t)read_number_field(path, "\nPPid:");
}

static bool is_same_program(pid_t first, pid_t second)
{
    AUTO_FREE char *one = format("/proc/%d/exe", first), *other = format("/proc/%d/exe", second);

    return is_same_file(one, other);
}

/* A child of multiprocessing can have a title in place of its arguments, as vLLM's engine does.
 * The Python that started it still says which venv they share. */
static struct strv arguments_of(pid_t pid)
{
    struct strv own = procfs_strings(pid, "cmdline");

    if (own.count == 0 || is_python(own.items[0]))
        return own;
    for (pid_t above = parent_of(pid); is_same_program(above, pid); above = parent_of(above)) {
        struct strv theirs = procfs_strings(above, "cmdline");

        if (theirs.count > 0 && is_python(theirs.items[0])) {
            strv_clear(&own);
            return theirs;
        }
        strv_clear(&theirs);
    }
    return own;
}

/* `ray status`, or `python train.py`. */
static char *describe(const struct strv *argv)
{
    size_t word = 1;

    while (word < argv->count && argv->items[word][0] == '-' &&
           strcmp(argv->items[word], "-c") != 0)
        word++;
    if (!is_python(argv->items[0]) || word >= argv->count || argv->items[word][0] == '-')
        return format("%.40s", path_leaf(argv->items[0]));
    return format("%.40s", path_leaf(argv->items[word]));
}

static bool runs_in_container(pid_t pid)
{
    AUTO_FREE char *root = format("/proc/%d/root/usr", pid);

    return !is_same_file(root, "/usr");
}

const char *client_env_image_in(const struct strv *env)
{
    const char *image = env_get(env, "APPTAINER_CONTAINER");

    if (!image)
        image = env_get(env, "SINGULARITY_CONTAINER");
    return image && fnmatch("*/rootfs-*/root", image, 0) != 0 ? image : NULL;
}

/* Apptainer lists only where its mounts are, and not what they show. False if that is unknown. */
static bool recover_mounts(pid_t pid, const struct strv *env, struct strv *mounts)
{
    const char *list =
        env_get(env, env_get(env, "APPTAINER_BIND") ? "APPTAINER_BIND" : "SINGULARITY_BIND");
    AUTO_STRV struct strv points = strv_split(list ? list : "", ",");

    for (size_t i = 0; i < points.count; i++) {
        AUTO_FREE char *inside = format("/proc/%d/root%s", pid, points.items[i]);
        AUTO_FREE char *source = mount_source(pid, points.items[i]);
        struct statvfs system;

        if (!source || strpbrk(source, ",:") || statvfs(inside, &system) < 0)
            return false;
        strv_addf(mounts, "%s:%s%s", source, points.items[i],
                  system.f_flag & ST_RDONLY ? ":ro" : "");
    }
    return true;
}

/* The hook holds it open, with no name, while ray.init() connects. */
static json_t *report_of_hook(pid_t pid)
{
    size_t size;
    AUTO_FREE char *path = procfs_open_file(pid, "*/sray.*/client-* (deleted)");
    AUTO_FREE char *text = path ? read_file(path, REPORT_MAX, &size) : NULL;

    return text ? record_decode(text, size) : NULL;
}

static json_t *task_of_step(const struct strv *env)
{
    const char *job = env_get(env, "SLURM_JOB_ID"), *step = env_get(env, "SLURM_STEP_ID");
    const char *rank = env_get(env, "SLURM_PROCID");

    if (!job || !step || !rank)
        return NULL;

    json_t *task = record_new();
    put_textf(task, "step", "%s.%s", job, step);
    put_text(task, "rank", rank);
    return task;
}

json_t *client_env_of_process(pid_t pid, char **error)
{
    json_auto_t *report = report_of_hook(pid);
    AUTO_STRV struct strv argv = arguments_of(pid);
    AUTO_STRV struct strv env = report ? get_strv(report, "env") : procfs_strings(pid, "environ");
    bool is_contained = runs_in_container(pid);
    AUTO_FREE char *directory = procfs_link(pid, "cwd");

    *error = NULL;
    if (argv.count == 0 || !directory)
        return NULL;

    AUTO_FREE char *origin = describe(&argv);
    AUTO_FREE char *image =
        is_contained && client_env_image_in(&env) ? copy(client_env_image_in(&env)) : NULL;
    AUTO_STRV struct strv mounts = {0};
    const char *noted = is_contained && !image ? env_get(&env, VARIABLE_CONTAINER) : NULL;
    json_auto_t *container = noted ? record_decode(noted, strlen(noted)) : NULL;
    if (is_contained && !container && !(image && recover_mounts(pid, &env, &mounts))) {
        *error = format("%s runs in a container that sray cannot start on the other nodes; say how "
                        "with --ray-launcher=CMD",
                        origin);
        return NULL;
    }
    const char *reported = get_text(report, "python"); /* empty in an embedded Python */
    AUTO_FREE char *python =
        is_python(reported) ? copy(reported) : interpreter_of(pid, &argv, &env, directory);
    json_t *task = task_of_step(&env);
    bool has_lost_hook = !report && hook_was_dropped(&env);
    AUTO_FREE char *venv = strcmp(origin, RAYS_COMMAND) == 0 ? venv_on_top_of(python, &env) : NULL;
    json_t *client_env = client_env_new(venv ? venv : python, &env, directory, origin);
    put_text(client_env, "image", image);
    put(client_env, "container", json_incref(container));
    put_strv(client_env, "mounts", &mounts);
    put(client_env, "limits", limits_of(pid));
    put(client_env, "task", task);
    put_flag(client_env, "lost_hook", has_lost_hook);
    put(client_env, "changed", json_incref(json_object_get(report, "changed")));
    put(client_env, "head_flags", json_incref(json_object_get(report, "head_flags")));
    return client_env;
}

bool client_env_is_of_command(const json_t *client_env)
{
    return text_is(client_env, "origin", RAYS_COMMAND);
}

json_t *client_env_reached(pid_t command)
{
    struct pids below = procfs_descendants(command);
    json_t *client_env = NULL;

    for (size_t i = below.count + 1; i-- > 0 && !client_env;) {
        AUTO_FREE char *error = NULL;

        client_env = client_env_of_process(i ? below.items[i - 1] : command, &error);
    }
    free(below.items);
    if (client_env)
        put_text(client_env, "origin", "the job's command");
    return client_env;
}

json_t *client_env_own(const char *origin)
{
    AUTO_STRV struct strv env = env_current();
    AUTO_FREE char *directory = getcwd(NULL, 0);

    return client_env_new(DEFAULT_PYTHON, &env, directory ? directory : "/", origin);
}

/* Without the carriage returns and the byte order mark that Windows editors leave. */
static char *read_setup(const char *path)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t size, kept = 0;
    char *text = read_file(path, SETUP_MAX, &size);

    if (!text)
        die("cannot read the setup file %s: %s", path, strerror(errno));
    if (strlen(text) != size)
        die("the setup file %s is not plain text; save it as UTF-8", path);
    for (size_t i = starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0; i < size;
         i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\0';
    return text;
}

/* A name such as python3.12 is for PATH; anything else is a path. */
static void put_python(json_t *client_env, const json_t *settings)
{
    const char *given = setting(settings, OPTION_PYTHON);
    AUTO_FREE char *path = setting_path(settings, OPTION_PYTHON, 0);
    bool is_name = is_python(given) && !strchr(given, '/') && !is_folder(path);

    if (is_name)
        put_text(client_env, "python", given);
    else if (is_folder(path) || !(is_python(path) || access(path, X_OK) == 0))
        put_textf(client_env, "python", "%s/bin/python", path);
    else
        put_text(client_env, "python", path);
    put_flag(client_env, "activate", !is_name);
    put_text(client_env, "python_option", given);
}

json_t *client_env_from_settings(const json_t *settings)
{
    AUTO_STRV struct strv launcher = setting_words(settings, OPTION_LAUNCHER);
    AUTO_FREE char *setup = setting_path(settings, OPTION_SETUP, 0);
    bool has_python = setting(settings, OPTION_PYTHON) != NULL;

    if (!setup && !has_python && launcher.count == 0)
        return NULL;

    json_t *client_env = client_env_own(setup ? path_leaf(setup) : "the job");
    put_flag(client_env, "fixed", true);
    if (has_python)
        put_python(client_env, settings);
    if (launcher.count > 0)
        put_strv(client_env, "launcher", &launcher);
    if (setup) {
        AUTO_FREE char *text = read_setup(setup);

        put_text(client_env, "setup", text);
    }
    return client_env;
}
