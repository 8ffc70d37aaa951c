#include "util/background.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "util/message.h"

struct background_work {
    loop_fn *work, *on_done;
    void *context;
    int finished;
    STAILQ_ENTRY(background_work) entry;
};

static void *run(void *context)
{
    const struct background_work *work = context;

    work->work(work->context);
    (void)eventfd_write(work->finished, 1); /* fails only when the count would overflow */
    return NULL;
}

static void start_first(struct background *background)
{
    struct background_work *first = STAILQ_FIRST(&background->queue);

    if (pthread_create(&background->thread, NULL, run, first)) { /* at the limit on processes */
        background->thread = pthread_self();
        run(first);
    }
}

static void on_finished(void *context)
{
    struct background *background = context;

    if (eventfd_read(background->finished.fd, &(eventfd_t){0}) < 0)
        return;
    (void)pthread_join(background->thread, NULL); /* refused if this thread did the work */

    AUTO_FREE struct background_work *done = STAILQ_FIRST(&background->queue);
    STAILQ_REMOVE_HEAD(&background->queue, entry);
    if (background_is_busy(background))
        start_first(background);
    done->on_done(done->context);
}

void background_add(struct background *background, loop_fn *work, loop_fn *on_done, void *context)
{
    struct background_work *added = allocate(sizeof(*added));

    if (!background->finished.callback) {
        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

        if (fd < 0)
            die("cannot make an eventfd: %s", strerror(errno));
        STAILQ_INIT(&background->queue);
        watch_start(&background->finished, fd, EPOLLIN, on_finished, background);
    }
    *added = (struct background_work){work, on_done, context, .finished = background->finished.fd};
    STAILQ_INSERT_TAIL(&background->queue, added, entry);
    if (STAILQ_FIRST(&background->queue) == added)
        start_first(background);
}

bool background_is_busy(const struct background *background)
{
    return !STAILQ_EMPTY(&background->queue);
}
