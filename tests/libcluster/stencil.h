/* The stencil's step, which graphs.c shares with its rival in MPI. */
#ifndef TESTS_STENCIL_H
#define TESTS_STENCIL_H

#include <stddef.h>
#include <stdint.h>

static inline void stencil_step(uint64_t *out, const uint64_t *in, size_t n, uint64_t left,
                                uint64_t right)
{
    for (size_t i = 0; i < n; i++)
        out[i] = (i ? in[i - 1] : left) + in[i] + (i + 1 < n ? in[i + 1] : right);
}

#endif
