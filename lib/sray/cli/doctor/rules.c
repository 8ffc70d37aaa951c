#include "cli/doctor/rules.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"
#include "ray/memory_plan.h"
#include "ray/release.h"
#include "slurm/settings.h"
#include "util/units.h"

#define GIB (INT64_C(1) << 30)

/* With the dashboard a head has about 640 descriptors and 400 threads, and each worker 24 more. */
enum {
    OPEN_FILES_WANTED = 8192,
    THREADS_OF_HEAD = 512,
    THREADS_PER_CPU = 64,
};

bool check_plugin_version(json_t *verdicts, const char *path, uint32_t built_for, const char *slurm)
{
    unsigned major = built_for >> 16, minor = built_for >> 8 & 0xff;
    char *rest;

    if (strtoul(slurm, &rest, 10) == major && *rest == '.' && strtoul(rest + 1, NULL, 10) == minor)
        return true;
    verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "plugin",
                                "%s was built for Slurm %u.%02u, but this is %s", path, major,
                                minor, slurm),
                    "an admin rebuilds sray against this Slurm; until then, use `sray run`");
    return false;
}

void check_software(json_t *verdicts, const struct software *software, bool needs_tokens)
{
    const char *path = software->path;

    if (!software->ray) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "Ray", "%s %s: %s", path,
                                    software->python ? "cannot import Ray" : "does not run",
                                    software->complaint),
                        "activate an environment that has Ray, or run `pip install 'ray[default]'` "
                        "in this one");
        return;
    }
    json_t *verdict = verdict_add(verdicts, LEVEL_OK, "Ray", "Ray %s on Python %s, in %s",
                                  software->ray, software->python, path);
    put_textf(verdict, "versions", "%s %s", software->ray, software->python);

    if (needs_tokens && !release_has_tokens(software->ray)) {
        put_number(verdict, "level", LEVEL_PROBLEM);
        verdict_set_fix(verdict, "upgrade to Ray " RELEASE_WITH_TOKENS
                                 " or later, whose tokens keep other users out");
    }
    if (!software->has_dashboard) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "Ray",
                                    "the dashboard and `ray job submit` are not installed"),
                        "run `pip install 'ray[default]'`");
    }
}

void check_features(json_t *verdicts, const struct software *software, const json_t *settings)
{
    const char *ray = software->ray;

    if (!ray)
        return;
    if (setting_switch(settings, OPTION_RECOVER, false) && !release_can_recover(ray)) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "Ray",
                                    "the site sets recover=on, which Ray %s cannot do", ray),
                        "upgrade to Ray " RELEASE_WITH_RECOVERY
                        " or later, or give jobs --ray-recover=off");
    }
    if (!release_has_tokens(ray)) /* check_software has dealt with it, or the site allows it */
        return;
    if (!release_is_tested(ray)) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "Ray",
                                    "speed-ups such as fast-start have not been tested with Ray "
                                    "%s, so sray leaves them out",
                                    ray),
                        "use Ray %s, or an admin installs a newer sray",
                        strrchr(RELEASES_TESTED, ',') + 1);
    } else if (software->is_on_network && !setting_switch(settings, OPTION_FAST_START, false)) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "Ray",
                                    "by default, every worker imports Ray from a network file "
                                    "system, which is slow"),
                        "give jobs --ray-fast-start, or an admin sets fast-start=on in "
                        "plugstack.conf");
    }
}

void check_tools(json_t *verdicts, const struct tools *tools, const json_t *settings)
{
    if (!tools->has_sbatch && setting_count(settings, OPTION_SCALE_LIMIT, 0) > 0) {
        verdict_set_fix(
            verdict_add(verdicts, LEVEL_WARNING, "tools",
                        "sbatch is missing, so a cluster whose head is here cannot grow"),
            "an admin installs it, or sets scale-limit=0 in plugstack.conf");
    }
    if (!tools->has_eu_stack) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "tools",
                                    "eu-stack is missing, so `sray stack` shows no C frames"),
                        "an admin installs elfutils");
    }
}

/* `warning` is one that a job would print, with its fix after the last semicolon. */
static void pass_on(json_t *verdicts, const char *topic, const char *warning)
{
    const char *end = strrchr(warning, ';');
    size_t length = end ? (size_t)(end - warning) : strlen(warning);
    json_t *verdict = verdict_add(verdicts, LEVEL_WARNING, topic, "%.*s", (int)length, warning);

    if (end)
        verdict_set_fix(verdict, "%s", end + strspn(end, "; "));
}

void check_hook(json_t *verdicts, const char *problem, const json_t *settings)
{
    if (!problem || !setting_switch(settings, OPTION_ATTACH, true))
        return;

    AUTO_FREE char *warning = format("ray.init() is not adapted to clusters: %s", problem);
    pass_on(verdicts, "hook", warning);
}

void check_rdma(json_t *verdicts, const struct strv *warnings)
{
    for (size_t i = 0; i < warnings->count; i++)
        pass_on(verdicts, "RDMA", warnings->items[i]);
}

void check_limits(json_t *verdicts, const struct limits *limits, int64_t cpus)
{
    int64_t threads = THREADS_OF_HEAD + THREADS_PER_CPU * cpus;
    size_t before = json_array_size(verdicts);

    if (limits->open_files < OPEN_FILES_WANTED) {
        verdict_set_fix(
            verdict_add(verdicts, LEVEL_WARNING, "limits",
                        "at most %" PRId64 " open files (ulimit -Hn)", limits->open_files),
            "an admin raises it to %d or more, for slurmd and for logins", OPEN_FILES_WANTED);
    }
    if (limits->processes < threads) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "limits",
                                    "at most %" PRId64 " threads (ulimit -u) for %s",
                                    limits->processes, count_text(cpus, "CPU").text),
                        "run `ulimit -u %" PRId64 "` before sbatch, or give it --propagate=NONE",
                        threads);
    }
    if (limits->address_space != UNLIMITED) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "limits",
                                    "at most %s of address space (ulimit -v), and each of Ray's "
                                    "processes maps the whole object store",
                                    size_text(limits->address_space).text),
                        "run `ulimit -v unlimited` before sbatch, or give it --propagate=NONE");
    }
    if (json_array_size(verdicts) == before)
        verdict_add(verdicts, LEVEL_OK, "limits", "enough open files, threads and address space");
}

void check_shm(json_t *verdicts, const char *object_store, int64_t memory, int64_t room)
{
    struct memory_plan plan = memory_plan(object_store, memory, room);

    if (plan.error) {
        verdict_add(verdicts, LEVEL_PROBLEM, "/dev/shm", "%s", plan.error); /* it has its fix */
    } else if (plan.warning) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "/dev/shm", "%s", plan.warning),
                        "remove old files from it, or an admin mounts it with a larger size=");
    } else {
        verdict_add(verdicts, LEVEL_OK, "/dev/shm", "has room for an object store of %s",
                    object_store);
    }
    free(plan.warning);
    free(plan.error);
}

static json_t *check_writing(json_t *verdicts, const char *topic, const struct place *place)
{
    if (place->error) {
        return verdict_add(verdicts, LEVEL_PROBLEM, topic, "cannot write in %s: %s", place->path,
                           strerror(place->error));
    }
    if (place->room < GIB) {
        return verdict_add(verdicts, LEVEL_WARNING, topic, "%s has only %s free", place->path,
                           size_text(place->room).text);
    }
    return NULL;
}

void check_tmpdir(json_t *verdicts, const struct place *place)
{
    json_t *fault = check_writing(verdicts, "temp", place);

    if (!fault && place->is_on_network) {
        fault =
            verdict_add(verdicts, LEVEL_PROBLEM, "temp",
                        "%s is on a network file system, but Ray's sockets go there", place->path);
    }
    if (fault)
        verdict_set_fix(fault, "an admin names a local folder with tmpdir= in plugstack.conf");
    else
        verdict_add(verdicts, LEVEL_OK, "temp", "%s is local and has room", place->path);
}

void check_spill(json_t *verdicts, const struct place *place)
{
    json_t *fault = place->path ? check_writing(verdicts, "spill", place)
                                : verdict_add(verdicts, LEVEL_PROBLEM, "spill",
                                              "found no disk for objects to spill to");

    if (!fault && place->is_in_memory) {
        fault = verdict_add(verdicts, LEVEL_WARNING, "spill",
                            "%s is in memory, so spilling frees none", place->path);
    }
    if (fault)
        verdict_set_fix(fault, "name a folder on a disk with --ray-spill=DIR");
    else
        verdict_add(verdicts, LEVEL_OK, "spill", "%s is on a disk and has room", place->path);
}

void check_directory(json_t *verdicts, const struct place *place)
{
    if (place->is_on_network) {
        verdict_add(verdicts, LEVEL_OK, "directory", "%s is on a network file system", place->path);
        return;
    }
    verdict_set_fix(verdict_add(verdicts, LEVEL_WARNING, "directory",
                                "%s is on a local file system, so other nodes may not see it",
                                place->path),
                    "work in a shared folder; `sray doctor --job JOBID` tries it on a job's nodes");
}

void check_agreement(json_t *verdicts)
{
    json_auto_t *seen = record_new();
    const json_t *verdict;
    size_t i;

    json_array_foreach (verdicts, i, verdict) {
        if (get_text_or(verdict, "versions", NULL))
            put_flag(seen, get_text(verdict, "versions"), true);
    }
    if (json_object_size(seen) > 1) {
        verdict_set_fix(verdict_add(verdicts, LEVEL_PROBLEM, "Ray",
                                    "the nodes have different versions of Ray or Python"),
                        "use one environment, on a shared file system or in a container");
    }
}
