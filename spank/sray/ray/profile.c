#include "ray/profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/message.h"
#include "base/settings.h"
#include "common/io.h"
#include "ray/environment.h"
#include "system/procfs.h"

#define DEFAULT_PYTHON "python3"
enum {
    SETUP_MAX = 1 << 20
};

static json_t *profile_new(const char *python, struct strv *env, const char *directory,
                           const char *origin)
{
    json_t *profile = record_new();

    environment_make_portable(env);
    put_text(profile, "python", python);
    put_strv(profile, "env", env);
    put_text(profile, "directory", directory);
    put_text(profile, "origin", origin);
    return profile;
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

static const char *apptainer_image(const struct strv *env)
{
    const char *image = env_get(env, "APPTAINER_CONTAINER");

    return image ? image : env_get(env, "SINGULARITY_CONTAINER");
}

json_t *profile_of_process(pid_t pid, char **error)
{
    AUTO_STRV struct strv argv = procfs_strings(pid, "cmdline");
    AUTO_STRV struct strv env = procfs_strings(pid, "environ");
    bool is_contained = runs_in_container(pid);
    AUTO_FREE char *directory = procfs_link(pid, "cwd");

    *error = NULL;
    if (argv.count == 0 || !directory)
        return NULL;

    AUTO_FREE char *origin = describe(&argv);
    AUTO_FREE char *image =
        is_contained && apptainer_image(&env) ? copy(apptainer_image(&env)) : NULL;
    if (is_contained && !image) {
        *error = format("%s runs in a container that sray cannot start on the other nodes; say how "
                        "with --ray-launcher=CMD",
                        origin);
        return NULL;
    }
    AUTO_FREE char *python = interpreter_of(pid, &argv, &env, directory);
    json_t *profile = profile_new(python, &env, directory, origin);
    put_text(profile, "image", image);
    return profile;
}

json_t *profile_reached(pid_t command)
{
    struct pids below = procfs_descendants(command);
    json_t *profile = NULL;

    for (size_t i = below.count + 1; i-- > 0 && !profile;) {
        AUTO_FREE char *error = NULL;

        profile = profile_of_process(i ? below.items[i - 1] : command, &error);
    }
    free(below.items);
    if (profile)
        put_text(profile, "origin", "the job's command");
    return profile;
}

json_t *profile_own(const char *origin)
{
    AUTO_STRV struct strv env = env_current();
    AUTO_FREE char *directory = getcwd(NULL, 0);

    return profile_new(DEFAULT_PYTHON, &env, directory ? directory : "/", origin);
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
static void put_python(json_t *profile, const json_t *settings)
{
    const char *given = setting(settings, OPTION_PYTHON);
    AUTO_FREE char *path = setting_path(settings, OPTION_PYTHON, 0);
    bool is_name = is_python(given) && !strchr(given, '/') && !is_folder(path);

    if (is_name)
        put_text(profile, "python", given);
    else if (is_folder(path) || !(is_python(path) || access(path, X_OK) == 0))
        put_textf(profile, "python", "%s/bin/python", path);
    else
        put_text(profile, "python", path);
    put_flag(profile, "activate", !is_name);
}

json_t *profile_from_settings(const json_t *settings)
{
    AUTO_STRV struct strv launcher = setting_words(settings, OPTION_LAUNCHER);
    AUTO_FREE char *setup = setting_path(settings, OPTION_SETUP, 0);
    bool has_python = setting(settings, OPTION_PYTHON) != NULL;

    if (!setup && !has_python && launcher.count == 0)
        return NULL;

    json_t *profile = profile_own(setup ? path_leaf(setup) : "the job");
    if (has_python)
        put_python(profile, settings);
    if (launcher.count > 0)
        put_strv(profile, "launcher", &launcher);
    if (setup) {
        AUTO_FREE char *text = read_setup(setup);

        put_text(profile, "setup", text);
    }
    return profile;
}
