/*
 * Where a task crashed. The worker's signal handler only notes the places. Its monitor, whose
 * memory is sound, then looks up their names.
 */
#ifndef CLUSTER_BACKTRACE_H
#define CLUSTER_BACKTRACE_H

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

enum {
    BACKTRACE_FRAMES = 16
};

struct backtrace {
    _Atomic int signal; /* 0 until the rest is complete */
    unsigned count;
    struct code_place {
        uintptr_t address;   /* as the file's symbols have it */
        char file[PATH_MAX]; /* "" for the program itself */
    } frames[BACKTRACE_FRAMES];
};

/* Loads the unwinder, which a signal handler could not safely do. */
void backtrace_prepare(void);
/* Has the next crash recorded here, and then handled as it would have been. */
void backtrace_catch_crashes(struct backtrace *into);
/* Each frame's line comes after a newline. The caller checks the stream. */
void backtrace_print(const struct backtrace *backtrace, FILE *stream);

#endif
