#include "cluster/driver/local_store.h"

#include "cluster/store/disk.h"
#include "cluster/transport/spawn.h"
#include "util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct local_segment {
    struct local_segment *next;
    uint64_t id;
    int fd;
};

/* An id of 0 drops them all. */
static void drop_segments(struct local_store *store, uint64_t id)
{
    for (struct local_segment **at = &store->segments, *segment; (segment = *at);) {
        if (id && segment->id != id) {
            at = &segment->next;
            continue;
        }
        *at = segment->next;
        if (id && ftruncate(segment->fd, 0) < 0) /* workers keep it mapped for a while */
            (void)fail_system("empty a file");   /* its pages then go when they let go */
        close_fd(&segment->fd);
        free(segment);
    }
}

void local_store_order(struct local_store *store, const struct order *order)
{
    if (order->kind == ORDER_START_STORE) {
        store->id = order->id;
    } else if (order->kind == ORDER_STOP_STORE) {
        drop_segments(store, 0);
        *store = (struct local_store){.pid = store->pid};
    } else if (order->kind == ORDER_ADD_SEGMENT) {
        store->wanted = order->place.segment;
    } else if (order->kind == ORDER_DROP_SEGMENT) {
        drop_segments(store, order->place.segment.id);
    }
}

static int make_file(const struct segment_file *wanted, const char *folder, int *fd)
{
    if (wanted->on_disk)
        return disk_reserve(folder, wanted->size, fd);
    *fd = memfd_create("libcluster-object", MFD_CLOEXEC);
    if (*fd >= 0 && ftruncate(*fd, (off_t)wanted->size) == 0)
        return 0;
    close_fd(fd);
    return fail_system("make a file in memory");
}

static void add_segment(struct local_store *store, struct driver *driver)
{
    struct local_segment *segment = malloc(sizeof *segment);
    struct segment_file file = store->wanted;
    int error = segment ? make_file(&file, driver->spill_folder, &file.fd) : fail_memory();

    store->wanted.size = 0;
    file.pid = getpid();
    file.lifeline = NO_LIFELINE; /* a file stays whole for as long as anyone has it mapped */
    if (error) {
        free(segment);
    } else {
        *segment = (struct local_segment){store->segments, file.id, file.fd};
        store->segments = segment;
    }
    (void)driver_tell(driver,
                      &(struct event){EVENT_SEGMENT, .id = store->id, .text = cluster_last_error(),
                                      .segment = error ? NULL : &file}); /* it is still wanted */
}

static void start(struct local_store *store, struct driver *driver)
{
    char parent[64], *settings[] = {parent, NULL};
    int socket;

    (void)snprintf(parent, sizeof parent, ENV_STORE "=%d", getpid());
    store->is_started = true;
    if (launch_spawn(&driver->launch, settings, NULL, &store->pid, &socket) == 0)
        driver_add_store(driver, socket, store->id, NULL);
    else
        (void)driver_tell(driver,
                          &(struct event){EVENT_STORE_GONE, .id = store->id}); /* likewise */
}

bool local_store_work(struct local_store *store, struct driver *driver)
{
    if (store->pid && !store->is_started && !reap(store->pid, false))
        return false;
    if (!store->is_started)
        store->pid = 0;
    if (store->id && !store->is_started)
        start(store, driver);
    if (store->wanted.size)
        add_segment(store, driver);
    return true;
}

void local_store_close(struct local_store *store)
{
    drop_segments(store, 0);
    if (store->pid)
        reap(store->pid, true);
}
