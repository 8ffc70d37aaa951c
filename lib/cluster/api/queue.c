/* Completion queues. A future that is in one counts as watched, so its end is announced. */
#include "cluster/api/client.h"

#include "util/io.h"
#include "util/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

TAILQ_HEAD(member_list, member);

struct member {
    struct entry key; /* the future's address, in cluster->members */
    TAILQ_ENTRY(member) link;
    struct member_list *list;
    cluster_queue_t *queue;
    cluster_future_t *future;
    void *tag;
};

struct cluster_queue {
    cluster_t *cluster;
    struct member_list unfinished, finished;
    size_t sleepers;
    int fd; /* an eventfd, once the program has asked for it */
    bool is_readable;
};

static struct member *member_of(const cluster_future_t *future)
{
    struct entry *entry = table_find(&future->cluster->members, (uintptr_t)future);

    return entry ? container_of(entry, struct member, key) : NULL;
}

/* The descriptor fails only if the program has read or closed it, and then it is of no more use. */
static void show(cluster_queue_t *queue)
{
    bool has_finished = !TAILQ_EMPTY(&queue->finished);
    eventfd_t ignored;

    queue->cluster->wake_waiters |= queue->sleepers > 0;
    if (queue->fd < 0 || queue->is_readable == has_finished)
        return;
    queue->is_readable = has_finished;
    (void)(has_finished ? eventfd_write(queue->fd, 1) : eventfd_read(queue->fd, &ignored));
}

static void enlist(struct member *member, struct member_list *list)
{
    member->list = list;
    TAILQ_INSERT_TAIL(list, member, link);
    if (list == &member->queue->finished)
        show(member->queue);
}

static void withdraw(struct member *member)
{
    TAILQ_REMOVE(member->list, member, link);
    table_remove(&member->queue->cluster->members, &member->key);
    member->future->watchers--;
    show(member->queue);
    free(member);
}

bool queue_announce(const cluster_future_t *future)
{
    struct member *member = member_of(future);

    if (member) {
        TAILQ_REMOVE(member->list, member, link);
        enlist(member, &member->queue->finished);
    }
    return member != NULL;
}

void queue_forget(const cluster_future_t *future)
{
    struct member *member = future->watchers ? member_of(future) : NULL;

    if (member)
        withdraw(member);
}

int cluster_queue_new(cluster_t *cluster, cluster_queue_t **queue)
{
    if (queue)
        *queue = NULL;
    if (!cluster || !queue)
        return fail_null("cluster or queue");

    cluster_queue_t *made = malloc(sizeof *made);
    int error = made ? client_lock(cluster) : fail_memory();
    if (error) {
        free(made);
        return error;
    }
    *made = (cluster_queue_t){.cluster = cluster, .fd = -1};
    TAILQ_INIT(&made->unfinished);
    TAILQ_INIT(&made->finished);
    cluster->references++;
    client_unlock(cluster);
    *queue = made;
    return 0;
}

static int add(cluster_queue_t *queue, cluster_future_t *future, void *tag)
{
    if (member_of(future))
        return fail(CLUSTER_EINVAL, "the future is in a queue already");

    struct member *member = malloc(sizeof *member);
    if (!member)
        return fail_memory();
    *member =
        (struct member){.key.key = (uintptr_t)future, .queue = queue, .future = future, .tag = tag};
    future->watchers++;
    table_insert(&queue->cluster->members, &member->key);
    enlist(member, future->finished ? &queue->finished : &queue->unfinished);
    return 0;
}

int cluster_queue_add(cluster_queue_t *queue, cluster_future_t *future, void *tag)
{
    if (!queue || !future)
        return fail_null("queue or future");
    if (future->cluster != queue->cluster)
        return fail(CLUSTER_EINVAL, "the future and the queue belong to different clusters");

    int error = client_lock(queue->cluster);
    if (error)
        return error;
    error = add(queue, future, tag);
    client_unlock(queue->cluster);
    return error;
}

static bool is_worth_waiting(const cluster_queue_t *queue, int64_t deadline)
{
    return TAILQ_EMPTY(&queue->finished) && (deadline != NEVER || !TAILQ_EMPTY(&queue->unfinished));
}

static void await_finished(cluster_queue_t *queue, int64_t deadline)
{
    cluster_t *cluster = queue->cluster;

    if (!is_worth_waiting(queue, deadline) || deadline_has_passed(deadline))
        return;
    queue->sleepers++;
    client_set_waiting(cluster, true);
    while (is_worth_waiting(queue, deadline) && cluster->backend->sleep(cluster, deadline))
        continue;
    client_set_waiting(cluster, false);
    queue->sleepers--;
}

int cluster_queue_next(cluster_queue_t *queue, double seconds, cluster_future_t **future,
                       void **tag)
{
    int64_t deadline;

    if (future)
        *future = NULL;
    if (tag)
        *tag = NULL;
    if (!queue || !future)
        return fail_null("queue or future");

    int error = deadline_after(seconds, &deadline);
    if (error || (error = client_lock(queue->cluster)))
        return error;
    await_finished(queue, deadline);

    struct member *member = TAILQ_FIRST(&queue->finished);
    if (member) {
        *future = member->future;
        if (tag)
            *tag = member->tag;
        withdraw(member);
    } else if (deadline == NEVER) {
        error = fail(CLUSTER_ENOENT, "the queue is empty");
    } else {
        error = fail(CLUSTER_ETIMEDOUT, "timed out with no finished future in the queue");
    }
    client_unlock(queue->cluster);
    return error;
}

int cluster_queue_fd(cluster_queue_t *queue)
{
    int error = queue ? client_lock(queue->cluster) : fail_null("queue");

    if (error)
        return error;
    if (queue->fd < 0)
        queue->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int result = queue->fd < 0 ? fail_system("make a descriptor for the queue") : queue->fd;
    show(queue);
    client_unlock(queue->cluster);
    return result;
}

void cluster_queue_free(cluster_queue_t *queue)
{
    int saved_errno = errno;

    if (queue && client_lock(queue->cluster) == 0) {
        close_fd(&queue->fd);
        TAILQ_EACH (member, member, &queue->unfinished, link)
            withdraw(member);
        TAILQ_EACH (member, member, &queue->finished, link)
            withdraw(member);
        client_unlock_and_drop(queue->cluster);
        free(queue);
    }
    errno = saved_errno;
}
