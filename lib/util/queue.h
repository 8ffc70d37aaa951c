/* What glibc's tail queues lack. */
#ifndef UTIL_QUEUE_H
#define UTIL_QUEUE_H

#include <stddef.h>
#include <sys/queue.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): types and fields cannot have them */
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Declares `item`. The body may remove or free it, but no other item. */
#define TAILQ_EACH(type, item, head, field)                                                        \
    for (struct type *item = TAILQ_FIRST(head), *item##_next;                                      \
         item && (item##_next = TAILQ_NEXT(item, field), 1); item = item##_next)

/* As TAILQ_LAST and TAILQ_PREV, which break C's aliasing rules. */
#define TAILQ_BACK(type, head, field) TAILQ_OWNER(type, head, field, (head)->tqh_last)
#define TAILQ_BEFORE(type, head, item, field) TAILQ_OWNER(type, head, field, (item)->field.tqe_prev)
#define TAILQ_OWNER(type, head, field, next)                                                       \
    ((next) == &(head)->tqh_first ? NULL : container_of(next, struct type, field.tqe_next))

/* With TAILQ_REMOVE, clang's analyzer misses that the head has moved. */
#define TAILQ_REMOVE_FIRST(head, field)                                                            \
    do {                                                                                           \
        if (((head)->tqh_first = (head)->tqh_first->field.tqe_next))                               \
            (head)->tqh_first->field.tqe_prev = &(head)->tqh_first;                                \
        else                                                                                       \
            (head)->tqh_last = &(head)->tqh_first;                                                 \
    } while (0)

/* For an item that starts zeroed, and is only ever removed by TAILQ_UNLINK. */
#define TAILQ_LINKED(item, field) ((item)->field.tqe_prev != NULL)
#define TAILQ_UNLINK(head, item, field)                                                            \
    do {                                                                                           \
        if (TAILQ_LINKED(item, field))                                                             \
            TAILQ_REMOVE(head, item, field);                                                       \
        (item)->field.tqe_prev = NULL;                                                             \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
