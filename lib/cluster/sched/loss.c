/* What follows when a worker has gone: whose fault it was, and what becomes of its tasks. */
#include "cluster/sched/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <sysexits.h>

static void describe(const struct peer *peer, const char *reason, char *text, size_t size)
{
    int status = peer->death.wait_status;
    const char *node = peer->lane->host->name;
    const char *when = peer->state == PEER_STARTING ? " before it reached cluster_serve()" : "";

    if (!peer->died || (reason && peer->state == PEER_STARTING))
        (void)snprintf(text, size, "the worker on %s was lost: %s", node,
                       reason ? reason : "its connection closed");
    else if (peer->death.cause == DEATH_EXPIRED)
        (void)snprintf(text, size, "a call ran past its time-out on %s", node);
    else if (peer->death.cause == DEATH_THREW)
        (void)snprintf(text, size, "an exception ended the worker on %s", node);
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

/* What the task that was running is to say, with the monitor's backtrace or other details. */
static struct blob *explain(const struct peer *peer, const struct task *task, const char *cause,
                            const char *details)
{
    const char *title = task_title(task), *node = peer->lane->host->name;

    if (peer->death.cause == DEATH_EXPIRED)
        return blob_printf("%s ran past its time-out of %g s on %s, and was killed%s", title,
                           (double)task->call.timeout, node, details);
    if (peer->death.cause == DEATH_THREW)
        return blob_printf("%s failed on %s: it threw an exception%s", title, node, details);
    return blob_printf("%s did not finish: %s%s", title, cause, details);
}

/* The items before the bad one have their results, and the map decides about the others. */
static void finish_batch(struct peer *peer, struct task *task, struct batch_end end,
                         const struct blob *message)
{
    size_t size = end.done * task->call.result_size;
    struct blob *report = blob_new(batch_report_size(size, message));

    if (end.done == task->call.items)
        end.code = end.task_code = 0;
    if (report)
        batch_report_write(report->bytes, blob_bytes(peer->death_payload), size, message, &end);
    task_finish(task->pool->sched, task, report ? 0 : CLUSTER_ENOMEM, report);
}

/* A task that has expired or thrown would only do so again. */
static void charge_running_task(struct peer *peer, struct task *task, const char *cause)
{
    const struct death *death = &peer->death;
    struct sched *sched = task->pool->sched;
    bool is_batch = task->call.items > 1 && !task->is_spoiled;
    int code = death->cause == DEATH_EXPIRED ? CLUSTER_EEXPIRED
               : death->cause == DEATH_THREW ? CLUSTER_ETASK
                                             : CLUSTER_ECRASHED;
    size_t results = death->items_done * task->call.result_size;

    observe_run(peer, task,
                &(struct outcome){task->id, -1, task->future.finished ? task->future.code : code, 0,
                                  death->started_at});
    if (task->future.finished || death->items_done > task->call.items ||
        results > blob_size(peer->death_payload) ||
        (code == CLUSTER_ECRASHED && !is_batch && task->call.retries) ||
        (task->call.items > 1 && !is_batch)) {
        task_charge(sched, task, cause);
        return;
    }

    struct blob *message = explain(peer, task, cause, blob_bytes(peer->death_payload) + results);
    int task_code = code == CLUSTER_ETASK;
    if (is_batch) {
        finish_batch(peer, task,
                     (struct batch_end){death->items_done, code, task_code, task->call.retries},
                     message);
        blob_drop(message);
    } else {
        task->future.task_code = task_code;
        task_finish(sched, task, code, message);
    }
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
    if (first->id == peer->death.last_started) {
        charge_running_task(peer, first, cause);
        return true;
    }

    struct task *culprit = oversized_task(peer);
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
    blob_drop(peer->death_payload);
    free(peer);

    /* It may have been carrying an order for its lease's holder. */
    lease->expected = lease->counted.unarrived;
    if (pool->nests && !TAILQ_EMPTY(&lease->peers))
        lease_repeat_lending(lease);
    lease_drain(lease);
    lease_close_if_empty(lease);
}
