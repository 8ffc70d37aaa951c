/* A worker of a library's host: it loads the library, and never reaches the host's main(). */
#include "cluster/worker/entry.h"

#include "cluster/error.h"
#include "cluster/worker/worker_monitor.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

void entry_serve(const char *setting)
{
    char *path;
    uintptr_t offset = strtoull(setting, &path, 10);
    void *library = *path ? dlopen(path + 1, RTLD_LAZY | RTLD_GLOBAL) : NULL;
    struct link_map *object;

    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &object) < 0) {
        error_set("the library cannot be loaded without its host: %s", dlerror());
        worker_abort(cluster_last_error());
    }

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers */
    int returned = ((int (*)(void))(object->l_addr + offset))();
    if (returned == 0)
        cluster_serve();
    error_set("the worker entry returned %d: %s", returned, cluster_last_error());
    worker_abort(cluster_last_error());
}
