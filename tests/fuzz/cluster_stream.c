/* A stream of any bytes, in pieces of any size, as a worker reads it from its driver. */
#include "cluster_fuzz.h"

#include "cluster/worker/worker.h"

#include <sys/socket.h>
#include <unistd.h>

/* An address in the input must not be dialled, so the linker puts this in place of the call. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_contact_dial(void);

int __wrap_contact_dial(void)
{
    return CLUSTER_ESYSTEM;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct worker *worker = calloc(1, sizeof *worker);
    size_t piece = size ? data[0] + 1U : 0;
    int ends[2], error = 0;

    register_functions();
    require(worker && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    TAILQ_INIT(&worker->jobs);
    require(transport_open(&worker->neighbours.transport) == 0);
    for (size_t at = 1; at < size && !error; at += piece) {
        require(write(ends[0], data + at, piece < size - at ? piece : size - at) > 0);
        while (!error && inbox_fill(&worker->inbox, ends[1], 0) > 0)
            error = worker_handle_frames(worker);
    }
    require(!error || *cluster_last_error());
    TAILQ_EACH (job, job, &worker->jobs, link)
        job_free(worker, job);
    for (size_t i = 0; i < worker->next_inputs.count; i++)
        datum_clear(worker, &worker->next_inputs.items[i].datum);
    free(worker->next_inputs.items);
    table_free(&worker->awaited);
    event_loop_close(&worker->neighbours.transport.loop);
    inbox_clear(&worker->inbox);
    free(worker);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
