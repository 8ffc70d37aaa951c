#include "slurm/steps.h"

#include <inttypes.h>

#include "slurm/commands.h"
#include "util/hostlist.h"
#include "util/message.h"

static json_t *fewest_gpus_by_job(const json_t *nodes)
{
    json_t *fewest = record_new(), *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        AUTO_FREE char *job = format("%" PRId64, get_number(node, "job"));
        int64_t gpus = get_number(node, "gpus");

        if (!json_object_get(fewest, job) || gpus < get_number(fewest, job))
            put_number(fewest, job, gpus);
    }
    return fewest;
}

/* A step that names its GPUs inherits none of the job's other devices. */
static void add_gres_flags(struct strv *flags, const json_t *step, int64_t gpus)
{
    const char *others = get_text(step, "other_gres");

    if (!get_flag(step, "alone")) {
        strv_addf(flags, "--gres=gpu:%" PRId64 "%s%s", gpus, *others ? "," : "", others);
        return;
    }
    strv_addf(flags, "--gpus=%" PRId64, gpus);
    if (*others)
        strv_addf(flags, "--gres=%s", others);
}

static void put_flags(json_t *step)
{
    static char *const always[] = {"--overlap",  "--ntasks-per-node=1",
                                   "--mem=0",    "--export=ALL",
                                   "--mpi=none", "--kill-on-bad-exit=0",
                                   "--wait=0",   "--no-kill",
                                   "--quiet",    NULL};
    AUTO_STRV struct strv names = get_strv(step, "nodes"), flags = {0};
    AUTO_FREE char *list = hostlist_compress(&names);
    int64_t gpus = get_number(step, "gpus"), component = get_number(step, "component");

    /* srun takes only a heterogeneous job's first id; its components' follow on from that. */
    strv_addf(&flags, "--jobid=%" PRId64, get_number(step, "job") - component);
    if (json_is_integer(json_object_get(step, "component")))
        strv_addf(&flags, "--het-group=%" PRId64, component);
    strv_addf(&flags, "--nodelist=%s", list);
    strv_addf(&flags, "--nodes=%zu", names.count);
    strv_addf(&flags, "--ntasks=%zu", names.count);
    strv_add_all(&flags, always);
    if (gpus > 0)
        add_gres_flags(&flags, step, gpus);
    put_strv(step, "flags", &flags);
}

/* A step that asks for no GPUs repeats the job's request, which for one task gives too few. It can
 * ask for one count on all its nodes, but Slurm refuses a count above the job's smallest; such a
 * node needs a step to itself, and --gpus. */
json_t *steps_plan(const json_t *nodes)
{
    static const char *const of_share[] = {"job", "component", "gpus", "other_gres",
                                           "is_share_unknown"};
    json_auto_t *fewest = fewest_gpus_by_job(nodes), *shared_steps = record_new();
    json_t *steps = list_new(), *node, *step;
    size_t i;

    json_array_foreach (nodes, i, node) {
        AUTO_FREE char *job = format("%" PRId64, get_number(node, "job"));
        bool alone =
            get_number(node, "gpus") > get_number(fewest, job) || json_array_size(nodes) == 1;

        if (alone || !(step = json_object_get(shared_steps, job))) {
            step = record_new();
            for (size_t k = 0; k < LENGTH(of_share); k++)
                put(step, of_share[k], json_incref(json_object_get(node, of_share[k])));
            put_flag(step, "alone", alone);
            put(step, "nodes", list_new());
            list_add(steps, step);
            if (!alone)
                put(shared_steps, job, json_incref(step));
        }
        list_add(json_object_get(step, "nodes"), json_incref(json_object_get(node, "name")));
    }
    json_array_foreach (steps, i, step)
        put_flags(step);
    return steps;
}

struct strv step_command(const json_t *step)
{
    AUTO_FREE char *srun = slurm_command_path("srun");
    AUTO_STRV struct strv flags = get_strv(step, "flags");
    struct strv argv = {0};

    if (!srun)
        die("cannot find srun; put Slurm's commands on PATH");
    strv_add(&argv, srun);
    strv_add_all(&argv, flags.items);
    return argv;
}
