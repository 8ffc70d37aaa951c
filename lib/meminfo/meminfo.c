/* Preloaded into the raylet alone. Its memory monitor reads /proc/meminfo and the root cgroup, and
 * has no setting for any other, so it gets the agent's figures for the job in place of the first.
 *
 * It must load in any container image, so it calls only what glibc has always had. */
#undef _FILE_OFFSET_BITS /* or fopen would be fopen64 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *jobs_figures;

/* This library comes first in LD_PRELOAD, and the raylet's children do without it. */
__attribute__((constructor)) static void take_variables(void)
{
    const char *path = getenv("SRAY_MEMINFO"), *preloaded = getenv("LD_PRELOAD");
    const char *others = preloaded ? strchr(preloaded, ':') : NULL;

    if (!path)
        return;
    jobs_figures = strdup(path);
    /* A child that loads it all the same has no path, and so reads the real file. */
    if (unsetenv("SRAY_MEMINFO") == 0)
        (void)(others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD"));
}

/* C++'s streams open their files with this. */
FILE *fopen64(const char *path, const char *mode)
{
    FILE *file =
        jobs_figures && strcmp(path, "/proc/meminfo") == 0 ? fopen(jobs_figures, mode) : NULL;

    return file ? file : fopen(path, mode);
}
