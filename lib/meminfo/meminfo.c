/* Preloaded into the raylet alone. Its memory monitor reads /proc/meminfo and the root cgroup, and
 * has no setting for any other, so it gets the agent's figures for the job in place of the first.
 *
 * It must load in any container image, so it calls only what glibc has always had. */
#undef _FILE_OFFSET_BITS /* or fopen would be fopen64 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *jobs_figures;

/* The raylet's children do without this library. It is first in LD_PRELOAD, unless lib/sigterm has
 * already replaced that. */
__attribute__((constructor)) static void take_variables(void)
{
    const char *path = getenv("SRAY_MEMINFO"), *preloaded = getenv("LD_PRELOAD");
    const char *others = preloaded ? strchr(preloaded, ':') : NULL;

    if (!path)
        return;
    jobs_figures = strdup(path);
    /* A child that loads it all the same has no path, and so reads the real file. */
    if (unsetenv("SRAY_MEMINFO") == 0 && preloaded && strstr(preloaded, "/meminfo.so"))
        (void)(others ? setenv("LD_PRELOAD", others + 1, 1) : unsetenv("LD_PRELOAD"));
}

/* glibc's other name for the two functions below. dlsym has moved between its libraries. */
FILE *real_fopen(const char *path, const char *mode) __asm__("_IO_fopen");

/* C++'s streams open their files with this or the next, as their library was built. */
FILE *fopen(const char *path, const char *mode)
{
    FILE *file =
        jobs_figures && strcmp(path, "/proc/meminfo") == 0 ? real_fopen(jobs_figures, mode) : NULL;

    return file ? file : real_fopen(path, mode);
}

FILE *fopen64(const char *path, const char *mode)
{
    return fopen(path, mode);
}
