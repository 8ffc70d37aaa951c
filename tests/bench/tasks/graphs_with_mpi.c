/* graphs.c's stencil in MPI: `BLOCKS MIB_EACH STEPS`, with an equal share of the blocks on each
 * rank. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../libcluster/stencil.h"
#include "work.h"

/* An error in an MPI call aborts the job. */
int main(int argc, char **argv)
{
    int rank, ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 4)
        errx(2, "usage: graphs_with_mpi BLOCKS MIB_EACH STEPS");
    MPI_Barrier(MPI_COMM_WORLD);

    double start = now();
    size_t cells = (size_t)(strtod(argv[2], NULL) * (1 << 20)) / sizeof(uint64_t);
    size_t own = strtoul(argv[1], NULL, 10) / (size_t)ranks * cells, n = own * (size_t)ranks;
    uint64_t *in = malloc(own * sizeof *in), *out = malloc(own * sizeof *out), *spent;
    uint64_t expected = n * (n - 1) / 2, sum = 0, left, right;
    int before = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks;

    if (!in || !out || !own)
        errx(1, "no memory, or no blocks");
    for (size_t i = 0; i < own; i++)
        in[i] = (size_t)rank * own + i;
    for (long steps = strtol(argv[3], NULL, 10); steps > 0; steps--, expected *= 3) {
        MPI_Sendrecv(&in[own - 1], 1, MPI_UINT64_T, next, 0, &left, 1, MPI_UINT64_T, before, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(in, 1, MPI_UINT64_T, before, 1, &right, 1, MPI_UINT64_T, next, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t at = 0; at < own; at += cells)
            stencil_step(out + at, in + at, cells, at ? in[at - 1] : left,
                         at + cells < own ? in[at + cells] : right);
        spent = in;
        in = out;
        out = spent;
    }
    for (size_t i = 0; i < own; i++)
        sum += in[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (sum != expected)
        errx(1, "the result is wrong");
    if (rank == 0)
        printf("RESULT {\"seconds\": %f}\n", now() - start);
    free(in);
    free(out);
    return MPI_Finalize();
}
