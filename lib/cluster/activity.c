#include "cluster/activity.h"

#include "cluster/registry.h"
#include "util/io.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct activity_row *_Atomic rows;

/* Under Yama, only a process that is named may read our stacks. sray's agent names itself here. */
static void allow_tracer(void)
{
    const char *folder = secure_getenv("SRAY_FOLDER");
    char path[PATH_MAX], pid[16] = "";

    if (folder && snprintf(path, sizeof path, "%s/tracer", folder) > 0 &&
        readlink(path, pid, sizeof pid - 1) > 0)
        (void)prctl(PR_SET_PTRACER, strtoul(pid, NULL, 10)); /* refused where there is no Yama */
}

static void describe(struct activity_row *row, const struct function *function)
{
    _Static_assert(sizeof row->name >= 2 * sizeof function->name, "a type and a name must fit");
    function_full_name(function, row->name);
    row->of_actor = function->role != ROLE_TASK;
}

void activity_open(const char *name)
{
    static atomic_flag has_tried = ATOMIC_FLAG_INIT;
    uint32_t count = 0;

    if (atomic_flag_test_and_set(&has_tried))
        return;
    allow_tracer();
    while (registry_at(count))
        count++;

    size_t size = (count + 1) * sizeof(struct activity_row); /* a program may register nothing */
    int fd = memfd_create(name, MFD_CLOEXEC);
    struct activity_row *mapped = fd < 0 || ftruncate(fd, (off_t)size) < 0
                                      ? MAP_FAILED
                                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        close_fd(&fd);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        describe(&mapped[i], registry_at(i));
    rows = mapped;
}

void activity_add(uint32_t function, enum activity_count count, int64_t amount)
{
    struct activity_row *all = rows;

    if (all && registry_at(function))
        atomic_fetch_add_explicit(&all[function].counts[count], amount, memory_order_relaxed);
}
