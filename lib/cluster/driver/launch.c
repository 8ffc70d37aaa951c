#include "cluster/driver/launch.h"

#include "cluster/program.h"
#include "cluster/store/blob.h"
#include "cluster/transport/protocol.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_SETTINGS = 16
};

/* A library that was loaded by a relative path is found even after a chdir(). */
static int locate(const void *code, char *path, uintptr_t *address)
{
    struct link_map *object;
    char folder[PATH_MAX];
    Dl_info info;

    if (!dladdr1(code, &info, (void **)&object, RTLD_DL_LINKMAP))
        return fail(CLUSTER_EINVAL, "the worker entry is in no library; it must be compiled code");
    *address = (uintptr_t)code - object->l_addr;
    *path = '\0';
    if (*object->l_name &&
        (dlinfo(object, RTLD_DI_ORIGIN, folder) < 0 ||
         snprintf(path, PATH_MAX, "%s/%s", folder, basename(object->l_name)) >= PATH_MAX))
        return fail(CLUSTER_ESYSTEM, "the folder of %s cannot be found", object->l_name);
    return 0;
}

/* An entry in the program itself needs nothing: that registers its functions as any program does.
 */
static int find_entry(struct launch *launch, int (*entry)(void))
{
    static const char landmark = 0;
    uintptr_t ignored;
    int error = locate(*(void **)&entry, launch->library, &launch->entry);

    if (error || !*launch->library || (error = locate(&landmark, launch->preload, &ignored)))
        return error;
    if (strpbrk(launch->preload, " :"))
        return fail(CLUSTER_EINVAL,
                    "a worker entry needs libcluster at a path with no space or colon, not at %s",
                    launch->preload);
    launch->arguments[1] = NULL; /* if libcluster cannot be loaded, the host is to do nothing */
    return 0;
}

static int read_wrapper(wordexp_t *words)
{
    const char *line = secure_getenv("CLUSTER_WRAPPER");
    int error = line ? wordexp(line, words, WRDE_NOCMD) : 0;

    if (error == WRDE_NOSPACE)
        return fail_memory();
    if (error)
        return fail(CLUSTER_EINVAL,
                    "CLUSTER_WRAPPER is not a plain command: %.200s; close its quotes, and put "
                    "pipes, redirections and the like in a script",
                    line);
    return 0;
}

int launch_open(struct launch *launch, int (*entry)(void))
{
    launch->arguments = program_arguments();
    if (!launch->arguments || !launch->arguments[0])
        return fail_system("read the program's arguments");

    int error = entry ? find_entry(launch, entry) : 0;
    return error ? error : read_wrapper(&launch->wrapper);
}

void launch_close(struct launch *launch)
{
    free(launch->arguments);
    if (launch->wrapper.we_wordv)
        wordfree(&launch->wrapper);
}

/* The wrapper's words, then the program in place of its old name, and then its arguments. */
static char **wrapped_arguments(const struct launch *launch, char *program)
{
    size_t before = launch->wrapper.we_wordc, count = 1;

    while (launch->arguments[count])
        count++;

    char **words = calloc(before + count + 1, sizeof(char *));
    if (words) {
        memcpy(words, launch->wrapper.we_wordv, before * sizeof(char *));
        memcpy(words + before, launch->arguments, count * sizeof(char *));
        words[before] = program;
    }
    return words;
}

static int spawn_wrapped(const struct launch *launch, struct spawn what, char *program, pid_t *pid,
                         int *socket)
{
    char **words = wrapped_arguments(launch, program);

    if (!words)
        return fail_memory();
    what.program = words[0];
    what.arguments = words;

    int error = spawn(&what, pid, socket);
    if (error)
        error_set("CLUSTER_WRAPPER: %.200s: %s", words[0], cluster_last_error());
    free(words);
    return error;
}

int launch_spawn(const struct launch *launch, char *const *settings, int *requests, pid_t *pid,
                 int *socket)
{
    bool is_wrapped = requests && launch->wrapper.we_wordc;
    const char *preloaded = getenv("LD_PRELOAD");
    char program[PATH_MAX], *all[MOST_SETTINGS] = {NULL};
    struct blob *own[3] = {NULL};
    size_t count = 0, own_count = 0;
    int error = 0;

    program_path(program);
    if (is_wrapped)
        own[own_count++] = blob_printf(ENV_WRAPPED "=%s", program);
    if (*launch->library) {
        own[own_count++] =
            blob_printf(ENV_ENTRY "=%" PRIuPTR " %s", launch->entry, launch->library);
        own[own_count++] =
            blob_printf("LD_PRELOAD=%s:%s", launch->preload, preloaded ? preloaded : "");
    }
    for (; settings[count]; count++)
        all[count] = settings[count];
    for (size_t i = 0; i < own_count; i++) {
        error = own[i] ? error : fail_memory();
        all[count++] = own[i] ? own[i]->bytes : NULL;
    }

    struct spawn what = {program, launch->arguments, all, requests};
    if (!error)
        error = is_wrapped ? spawn_wrapped(launch, what, program, pid, socket)
                           : spawn(&what, pid, socket);
    for (size_t i = 0; i < own_count; i++)
        blob_drop(own[i]);
    return error;
}
