/* A stream of any bytes, in pieces of any size, as a worker reads it from its driver. */
#include "cluster_fuzz.h"

#include "cluster/worker/worker.h"

#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct worker *worker = calloc(1, sizeof *worker);
    size_t piece = size ? data[0] + 1U : 0;
    int ends[2], error = 0;

    register_functions();
    require(worker && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    TAILQ_INIT(&worker->jobs);
    for (size_t at = 1; at < size && !error; at += piece) {
        require(write(ends[0], data + at, piece < size - at ? piece : size - at) > 0);
        while (!error && inbox_fill(&worker->inbox, ends[1], 0) > 0)
            error = worker_handle_frames(worker);
    }
    require(!error || *cluster_last_error());
    worker_drop_jobs(worker);
    values_free(&worker->next_inputs);
    inbox_clear(&worker->inbox);
    free(worker);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
