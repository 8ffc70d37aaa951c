#include "cluster/transfer/store_process.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sysexits.h>
#include <unistd.h>

int store_view(struct store_process *store, const struct place *place, struct view *view)
{
    int error = view_open(&store->mappings, place, ACCESS_WRITE, view);
    struct view opened = *view;

    view_close(&store->mappings, &opened);
    return error;
}

void store_report(struct store_process *store, struct outcome outcome, const char *message)
{
    struct blob *text = outcome.code ? blob_printf("%s", message) : NULL;

    link_send(&store->driver, FRAME_COPIED, &outcome, sizeof outcome, text);
    blob_drop(text);
}

static bool place_payload(void *store, struct frame *frame, char **into)
{
    struct input write;
    struct view view;

    if (frame->kind == FRAME_WRITE && frame_body(frame, &write, sizeof write) &&
        write.place.size == frame->payload_size && store_view(store, &write.place, &view) == 0)
        *into = view.bytes;
    return true;
}

static bool on_write(struct store_process *store, const struct frame *frame)
{
    struct input write;
    struct view view;

    if (!frame_body(frame, &write, sizeof write) || write.place.size != frame->payload_size)
        return false;

    int error = store->driver.inbox.into ? store_view(store, &write.place, &view) : CLUSTER_ESYSTEM;
    if (!error)
        view.bytes[write.place.size] = '\0';
    store_report(store, (struct outcome){.id = write.id, .code = error}, cluster_last_error());
    return true;
}

static bool on_frame(void *context, const struct frame *frame)
{
    struct store_process *store = context;
    uint64_t id;

    switch (frame->kind) {
    case FRAME_COPY:
        return store_copy(store, frame);
    case FRAME_WRITE:
        return on_write(store, frame);
    case FRAME_READ:
        return store_serve_read(store, &store->driver, frame);
    default:
        break;
    }
    if (!frame_body(frame, &id, sizeof id))
        return false;
    if (frame->kind == FRAME_FORGET_STORE) {
        store_forget_source(store, id);
    } else if (frame->kind == FRAME_FORGET_SEGMENT) {
        rdma_forget(store->rdma, id);
        mappings_forget(&store->mappings, id);
    }
    return frame->kind == FRAME_FORGET_STORE || frame->kind == FRAME_FORGET_SEGMENT;
}

static void on_driver_ready(void *context)
{
    struct store_process *store = context;

    if (!link_serve(&store->driver, on_frame))
        _exit(EXIT_SUCCESS);
}

static int start(struct store_process *store)
{
    struct ready ready = {0};
    int error;

    mappings_init(&store->mappings);
    TAILQ_INIT(&store->sources);
    store->driver.inbox.place_payload = place_payload;
    if ((error = transport_open(&store->transport)) ||
        (error = contact_listen(&store->listener, &store->transport.loop, store_accept, store)) ||
        (error = link_open(&store->driver, &store->transport, DRIVER_FD, on_driver_ready, store)))
        return error;
    ready.contact = store->listener.contact;
    link_send(&store->driver, FRAME_READY, &ready, sizeof ready, NULL);
    return 0;
}

/* Events are taken one at a time, so that any of them may close any link. */
static int serve(void)
{
    static struct store_process store;
    struct epoll_event event;
    int error = start(&store);

    while (!error) {
        transport_flush(&store.transport);

        int count = event_loop_wait(&store.transport.loop, &event, 1, -1);
        if (count < 0)
            error = fail_system("wait for orders");
        event_loop_dispatch(&event, count);
    }
    return error;
}

struct rdma *store_rdma(struct store_process *store)
{
    if (!store->has_sought_rdma)
        store->rdma = rdma_open(&store->transport.loop, &store->listener.contact);
    store->has_sought_rdma = true;
    return store->rdma;
}

/* It outlasts signals sent to the whole job, and ends with the process that started it. */
__attribute__((constructor)) static void serve_if_store(void)
{
    const char *parent = secure_getenv(ENV_STORE);
    sigset_t all;

    if (!parent)
        return;
    sigfillset(&all);
    (void)prctl(PR_SET_NAME, "cluster-store"); /* only for ps */
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        error_set_errno("set up signals");
    else if (getppid() != (pid_t)strtol(parent, NULL, 10))
        error_set("its parent has gone (only libcluster may set " ENV_STORE ")");
    else
        (void)serve(); /* it returns only on failure */
    (void)dprintf(STDERR_FILENO, "libcluster: store: %s\n", cluster_last_error());
    _exit(EX_SOFTWARE);
}
