#include "ray/scripts.h"

#include <string.h>
#include <sys/stat.h>

#include "util/io.h"
#include "util/memory.h"

/* clang-format off */
#define SCRIPTS(X) \
    X(activity) \
    X(demand) \
    X(draining) \
    X(enter) \
    X(fast_start) \
    X(fork_client) \
    X(fork_imports) \
    X(fork_placeholder) \
    X(fork_process) \
    X(fork_server) \
    X(growth) \
    X(internals) \
    X(internals_demand) \
    X(internals_fork) \
    X(internals_nodes) \
    X(internals_recovery) \
    X(internals_speed) \
    X(internals_tasks) \
    X(launch) \
    X(messages) \
    X(notebook_server) \
    X(packing) \
    X(port_guard) \
    X(raylet_memory) \
    X(recovery) \
    X(scaling) \
    X(spill_limit) \
    X(watching) \
    X(work) \
    X(worker_settings)
/* clang-format on */

#define EMBED_SCRIPT(name) EMBED(ray, name);
#define SCRIPT_ROW(name) {#name ".py", name##_py},
SCRIPTS(EMBED_SCRIPT)

int scripts_write(const char *folder)
{
    const struct {
        const char *name, *text;
    } scripts[] = {SCRIPTS(SCRIPT_ROW)};

    for (size_t i = 0; i < LENGTH(scripts); i++) {
        AUTO_FREE char *path = format("%s/%s", folder, scripts[i].name);

        if (write_file(path, S_IRUSR | S_IWUSR, scripts[i].text, strlen(scripts[i].text)) < 0)
            return -1;
    }
    return 0;
}
