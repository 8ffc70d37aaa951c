/* What follows when a worker has gone: whose fault it was, and what becomes of its tasks. */
#include "cluster/sched/parts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <sysexits.h>

static const char *signal_name(int number)
{
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),
    };
#undef NAMED
    bool known = (size_t)number < sizeof names / sizeof *names && names[number];

    return known ? names[number] : "a signal";
}

static void describe(const struct peer *peer, const char *reason, char *text, size_t size)
{
    int status = peer->death.wait_status;
    const char *node = peer->lane->host->name;
    const char *when = peer->state == PEER_STARTING ? " before it reached cluster_serve()" : "";

    if (!peer->died || (reason && peer->state == PEER_STARTING))
        (void)snprintf(text, size, "the worker on %s was lost: %s", node,
                       reason ? reason : "its connection closed");
    else if (peer->death.orphaned)
        (void)snprintf(text, size,
                       "the worker on %s ended with the Ray task that held its lease, which Ray "
                       "kills if memory runs short; see Ray's logs",
                       node);
    else if (WIFSIGNALED(status))
        (void)snprintf(
            text, size, "the worker on %s was killed by %s (%d)%s%s", node,
            signal_name(WTERMSIG(status)), WTERMSIG(status), when,
            peer->death.out_of_memory
                ? ", probably for running out of memory; ask for more, or run fewer tasks at once"
                : "");
    else
        (void)snprintf(text, size, "the worker on %s exited with status %d%s", node,
                       WEXITSTATUS(status), when);
}

static size_t bytes_sent_for(const struct task *task)
{
    size_t bytes = blob_size(task->arg);

    for (size_t i = 0; i < task->input_count; i++)
        bytes += blob_size(task->inputs[i].value.bytes);
    return bytes;
}

/* A worker that had no memory for what it was sent is killed for it, or gives up by itself. */
static struct task *oversized_task(const struct peer *peer)
{
    int status = peer->death.wait_status;
    struct task *largest = NULL;

    if (!peer->death.out_of_memory && !(WIFEXITED(status) && WEXITSTATUS(status) == EX_SOFTWARE))
        return NULL;
    TAILQ_EACH (task, task, &peer->sent, link) {
        if (!largest || bytes_sent_for(task) > bytes_sent_for(largest))
            largest = task;
    }
    return largest;
}

/*
 * The monitor says which task had started, and only that one pays. Without its word, any task that
 * was sent may have run. Returns whether one paid.
 */
static bool charge_tasks(struct peer *peer, const char *cause)
{
    struct sched *sched = peer->lease->pool->sched;

    if (!peer->sent_count)
        return false;
    if (!peer->died) {
        TAILQ_EACH (task, task, &peer->sent, link)
            task_charge(sched, task, cause);
        return true;
    }

    struct task *first = TAILQ_FIRST(&peer->sent);
    struct task *culprit = first->id == peer->death.last_started ? first : oversized_task(peer);
    if (culprit)
        task_charge(sched, culprit, cause);
    return culprit != NULL;
}

void peer_lost(struct peer *peer, const char *reason)
{
    struct lease *lease = peer->lease;
    struct pool *pool = lease->pool;
    struct host *host = peer->lane->host;
    enum peer_state state = peer->state;
    char cause[1024];

    describe(peer, reason, cause, sizeof cause);
    peer_set_state(peer, PEER_STOPPING);
    nested_close(peer);

    bool charged = charge_tasks(peer, cause);
    peer_take_back(peer, 0);
    if (pool->actor && state != PEER_STARTING)
        actor_lost(pool, cause);
    else if (!charged && !peer->has_answered && state != PEER_STOPPING)
        pool_start_failed(pool, cause);

    TAILQ_UNLINK(&host->rooms, &peer->room, link);
    grants_free(host, &peer->grants, !peer->died);
    TAILQ_REMOVE(&host->peers, peer, in_host);
    TAILQ_REMOVE(&lease->peers, peer, in_lease);
    host->idle_since = pool->sched->now;
    free(peer);

    /* It may have been carrying an order for its lease's holder. */
    lease->expected = lease->counted.unarrived;
    if (pool->nests && !TAILQ_EMPTY(&lease->peers))
        lease_repeat_lending(lease);
    lease_drain(lease);
    lease_close_if_empty(lease);
}
