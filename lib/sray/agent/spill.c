#include "agent/spill.h"

#include <stdlib.h>
#include <unistd.h>

#include "util/files.h"

char *spill_default_parent(const char *tmpdir)
{
    const char *candidates[] = {getenv("SLURM_TMPDIR"), tmpdir, "/var/tmp",
                                getenv("TMPDIR"),       ".",    getenv("HOME")};

    for (size_t i = 0; i < LENGTH(candidates); i++) {
        const char *path = candidates[i];

        if (path && is_folder(path) && !is_in_memory(path) && access(path, W_OK | X_OK) == 0 &&
            !is_below_planted(path))
            return realpath(path, NULL);
    }
    return NULL;
}
