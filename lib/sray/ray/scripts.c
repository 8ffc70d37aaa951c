#include "ray/scripts.h"

#include <string.h>
#include <sys/stat.h>

#include "util/io.h"
#include "util/memory.h"

EMBED(ray, activity);
EMBED(ray, enter);
EMBED(ray, launch);
EMBED(ray, internals);
EMBED(ray, demand);
EMBED(ray, packing);
EMBED(ray, port_guard);
EMBED(ray, raylet_memory);
EMBED(ray, spill_limit);
EMBED(ray, worker_settings);

int scripts_write(const char *folder)
{
    const struct {
        const char *name, *text;
    } scripts[] = {{ENTER_SCRIPT, enter_py},           {LAUNCH_SCRIPT, launch_py},
                   {"activity.py", activity_py},       {"internals.py", internals_py},
                   {"demand.py", demand_py},           {"packing.py", packing_py},
                   {"port_guard.py", port_guard_py},   {"raylet_memory.py", raylet_memory_py},
                   {"spill_limit.py", spill_limit_py}, {"worker_settings.py", worker_settings_py}};

    for (size_t i = 0; i < LENGTH(scripts); i++) {
        AUTO_FREE char *path = format("%s/%s", folder, scripts[i].name);

        if (write_file(path, S_IRUSR | S_IWUSR, scripts[i].text, strlen(scripts[i].text)) < 0)
            return -1;
    }
    return 0;
}
