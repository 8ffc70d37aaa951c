#include "util/limits.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "util/io.h"

json_t *limits_of(pid_t pid)
{
    AUTO_FREE char *path = format("/proc/%d/status", pid), *mask = read_field(path, "\nUmask:");
    json_auto_t *soft = list_new();
    struct rlimit limit;

    for (int kind = 0; kind < RLIM_NLIMITS; kind++) {
        if (!mask || prlimit(pid, kind, NULL, &limit) < 0)
            return NULL;
        list_add(soft, json_integer((json_int_t)limit.rlim_cur));
    }
    json_t *limits = record_new();
    put_number(limits, "umask", strtol(mask, NULL, 8));
    put(limits, "soft", json_incref(soft));
    return limits;
}

/* Slurm notes the node's memory in the first. sray raises the others, for Ray and for RDMA. */
static bool is_nodes_own(size_t kind)
{
    return kind == RLIMIT_RSS || kind == RLIMIT_NOFILE || kind == RLIMIT_MEMLOCK;
}

/* Reaching one of these kills a process, and Ray's daemons serve every program of the job. The
 * client hook gives them to a program's own tasks. */
static bool can_kill_daemons(size_t kind)
{
    return kind == RLIMIT_FSIZE || kind == RLIMIT_CPU || kind == RLIMIT_AS || kind == RLIMIT_DATA ||
           kind == RLIMIT_NPROC;
}

int limits_adopt(const json_t *limits)
{
    const json_t *soft = json_object_get(limits, "soft");

    (void)umask((mode_t)get_number(limits, "umask")); /* which cannot fail */
    for (size_t kind = 0; kind < json_array_size(soft) && kind < RLIM_NLIMITS; kind++) {
        rlim_t wanted = (rlim_t)json_integer_value(json_array_get(soft, kind));
        struct rlimit limit;

        if (is_nodes_own(kind))
            continue;
        if (getrlimit((int)kind, &limit) < 0)
            return -1;
        if (can_kill_daemons(kind) && wanted < limit.rlim_cur)
            continue;
        limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
        if (setrlimit((int)kind, &limit) < 0)
            return -1;
    }
    return 0;
}
