/* StarPU over MPI, with a rank on each of two nodes. Each rank owns one column of the stencil. */
#include <starpu_mpi.h>

#include <err.h>
#include <stdbool.h>
#include <stdio.h>

#include "work.h"

enum {
    MOST_STEPS = 50
};

static int rank;
static double task_seconds, cells[2][2];
static starpu_data_handle_t handles[2][2]; /* by the parity of the row, and the column */

static void spin(void *buffers[], void *arg)
{
    (void)buffers, (void)arg;
    spin_for(task_seconds);
}

static struct starpu_codelet codelet = {
    .cpu_funcs = {spin}, .nbuffers = 3, .modes = {STARPU_W, STARPU_R, STARPU_R}};

static void check(int error)
{
    if (error)
        errx(1, "StarPU gave the error %d", error);
}

/* A step can take milliseconds, so a few stand for all. */
static double stencil(double seconds, size_t all_steps)
{
    size_t steps = all_steps < MOST_STEPS ? all_steps : MOST_STEPS;

    task_seconds = seconds;
    check(starpu_mpi_barrier(MPI_COMM_WORLD));

    double start = now();
    for (size_t step = 0; step < steps; step++) {
        starpu_data_handle_t *above = handles[step % 2], *row = handles[1 - step % 2];

        for (int column = 0; column < 2; column++)
            check(starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, STARPU_W, row[column], STARPU_R,
                                         above[0], STARPU_R, above[1], 0));
    }
    check(starpu_mpi_wait_for_all(MPI_COMM_WORLD));

    double took = now() - start;
    check(starpu_mpi_barrier(MPI_COMM_WORLD));
    MPI_Bcast(&took, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return took * (double)all_steps / (double)steps;
}

int main(int argc, char **argv)
{
    int threads;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threads);
    check(starpu_mpi_init_conf(NULL, NULL, 0, MPI_COMM_WORLD, NULL));
    check(starpu_mpi_comm_rank(MPI_COMM_WORLD, &rank));
    for (int i = 0; i < 4; i++) {
        bool is_own = i % 2 == rank;

        starpu_variable_data_register(&handles[i / 2][i % 2], is_own ? STARPU_MAIN_RAM : -1,
                                      is_own ? (uintptr_t)&cells[i / 2][i % 2] : 0, sizeof(double));
        starpu_mpi_data_register(handles[i / 2][i % 2], i, i % 2);
    }

    double metg = shortest_efficient_us(stencil);
    if (rank == 0)
        printf("StarPU metg_stencil %f\n", metg);
    for (int i = 0; i < 4; i++)
        starpu_data_unregister(handles[i / 2][i % 2]);
    check(starpu_mpi_shutdown());
    return MPI_Finalize();
}
