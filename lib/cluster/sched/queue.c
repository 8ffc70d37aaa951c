/* Ready tasks, by priority and then by rank. A new task's rank is the highest or the lowest. */
#include "cluster/sched/parts.h"

void queue_init(struct queue *queue)
{
    *queue = (struct queue){0};
    TAILQ_INIT(&queue->plain);
}

struct task *task_sooner(struct task *a, struct task *b)
{
    if (!a || !b)
        return a ? a : b;
    if (a->call.priority != b->call.priority)
        return a->call.priority > b->call.priority ? a : b;
    return a->rank > b->rank ? a : b;
}

/* Joins two heaps, of which either may be NULL. */
static struct task *meld(struct task *a, struct task *b)
{
    struct task *root = task_sooner(a, b), *child = root == a ? b : a;

    if (root)
        root->heap.next = root->heap.before = NULL;
    if (!root || !child)
        return root;
    child->heap.before = root;
    child->heap.next = root->heap_child;
    if (root->heap_child)
        root->heap_child->heap.before = child;
    root->heap_child = child;
    return root;
}

/* Joining siblings in pairs first is what keeps later removals cheap. */
static struct task *meld_siblings(struct task *first)
{
    struct task *pairs = NULL, *root = NULL;

    while (first) {
        struct task *second = first->heap.next, *rest = second ? second->heap.next : NULL;
        struct task *pair = meld(first, second);

        pair->heap.next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        struct task *rest = pairs->heap.next;

        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

void queue_add(struct queue *queue, struct task *task)
{
    queue->count++;
    task->heap_child = NULL;
    if (task->call.priority)
        queue->heap = meld(queue->heap, task);
    else if (task->rank > 0)
        TAILQ_INSERT_HEAD(&queue->plain, task, link);
    else
        TAILQ_INSERT_TAIL(&queue->plain, task, link);
}

void queue_remove(struct queue *queue, struct task *task)
{
    queue->count--;
    if (!task->call.priority) {
        TAILQ_REMOVE(&queue->plain, task, link);
        return;
    }

    struct task *before = task->heap.before, *next = task->heap.next;
    if (!before)
        queue->heap = NULL;
    else if (before->heap_child == task)
        before->heap_child = next;
    else
        before->heap.next = next;
    if (next)
        next->heap.before = before;
    queue->heap = meld(queue->heap, meld_siblings(task->heap_child));
    task->heap_child = NULL;
}

struct task *queue_first(const struct queue *queue)
{
    return task_sooner(TAILQ_FIRST(&queue->plain), queue->heap);
}

struct task *queue_late(const struct queue *queue)
{
    bool has_urgent = queue->heap && queue->heap->call.priority > 0;

    return has_urgent || TAILQ_EMPTY(&queue->plain) ? queue->heap
                                                    : TAILQ_BACK(task, &queue->plain, link);
}
