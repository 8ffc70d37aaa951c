/* Open MPI, with a rank on each of two nodes. It has no tasks: each rank runs its own column. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "work.h"

/* An error in an MPI call aborts the job. */
static int rank;
static char large[LARGE];

static void pass(int from, int size)
{
    if (rank == from)
        MPI_Send(large, size, MPI_CHAR, !rank, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(large, size, MPI_CHAR, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Returns the seconds for each round. */
static double exchange(int size, int rounds)
{
    double start = now();

    for (int round = 0; round < rounds; round++) {
        pass(0, size);
        pass(1, 1);
    }
    return (now() - start) / rounds;
}

static double stencil(double seconds, size_t steps)
{
    double start = now(), neighbours;

    for (size_t step = 0; step < steps; step++) {
        spin_for(seconds);
        MPI_Sendrecv(&seconds, 1, MPI_DOUBLE, !rank, 0, &neighbours, 1, MPI_DOUBLE, !rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    double took = now() - start;
    MPI_Bcast(&took, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return took;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(large, 1, sizeof large);
    exchange(LARGE, 1);
    double bulk = exchange(LARGE, LARGE_TRIPS), trip = exchange(1, TRIPS);
    double metg = shortest_efficient_us(stencil);
    if (rank == 0) {
        printf("MPI round_trip %f\nMPI large_argument %f\nMPI metg_stencil %f\n", trip * 1e6,
               bulk * 1e3, metg);
    }
    return MPI_Finalize();
}
