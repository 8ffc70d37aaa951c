#include "ray/hook.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "paths.h"
#include "util/env.h"
#include "util/files.h"

/* Apptainer shows the files of APPTAINER_CONTAINLIBS here. Unlike a mount of the hook's own folder,
 * that cannot fail a container. */
#define FOLDER_IN_APPTAINER "/.singularity.d/libs"

char *hook_problem(void)
{
    if (access(HOOK_FOLDER "/sitecustomize.py", R_OK) < 0)
        return format("cannot read %s: %s; install sray again", HOOK_FOLDER, strerror(errno));
    if (is_below_planted(HOOK_FOLDER))
        return copy("another user could replace " HOOK_FOLDER "; install sray elsewhere");
    return NULL;
}

const char *hook_python_path(void)
{
    return HOOK_FOLDER ":" FOLDER_IN_APPTAINER;
}

bool hook_was_dropped(const struct strv *env)
{
    const char *path = env_get(env, "PYTHONPATH");

    return env_get(env, VARIABLE_HOOK) &&
           !(path && (strstr(path, HOOK_FOLDER) || strstr(path, FOLDER_IN_APPTAINER)));
}

char *hook_files(void)
{
    AUTO_STRV struct strv names = list_folder(HOOK_FOLDER), paths = {0};

    for (size_t i = 0; i < names.count; i++) {
        if (fnmatch("*.py", names.items[i], 0) == 0)
            strv_addf(&paths, HOOK_FOLDER "/%s", names.items[i]);
    }
    return strv_join(&paths, ",");
}
