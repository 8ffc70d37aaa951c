/* Wrong advice costs a user a job, so less is advised only after a whole run that ended well and
 * was measured throughout. It never goes below what Ray's tasks were seen to reserve, or they
 * would not start. */
#include "usage/advice.h"

#include <inttypes.h>
#include <math.h>

#include "core/reporting.h"
#include "util/hostlist.h"
#include "util/units.h"

#define GIB 0x1p30
#define IDLE_MEMORY(cpus) (GIB + 0.1 * GIB * (cpus)) /* Ray's daemons, and a worker for each */
#define LEAST_MEASURED 0.8                           /* of each node's time */
#define WORTHWHILE 0.7 /* of the present request; a smaller saving is not worth the risk */
#define CPU_MARGIN 1.25
#define MARGIN 1.5      /* on memory and time, which kill a job that lacks them */
#define FULL_MEMORY 0.9 /* Ray kills tasks at 0.95 */

/* Slurm refuses these beside the advised flags, or lets them win. */
#define NO_OTHER_CPUS " Remove any --ntasks, --cpus-per-gpu or --exclusive."
#define NO_OTHER_GPUS " Remove any --gpus, --gpus-per-task or --gres=gpu."
#define NO_OTHER_MEMORY " Remove any --mem-per-cpu or --mem-per-gpu."

enum {
    LEAST_GIB = 4, /* with less, the head has no dashboard */
    TIME_STEP_S = 600,
    IDLE_END_LEAST_S = 60,
    MOSTLY_WAITING_PERCENT = 50,
    BUSY_PERCENT = 75,
};

struct study {
    const json_t *report, *usage, *nodes;
    const json_t *typical; /* the first node, which is one of the job's own */
    const struct advice_facts *facts;
    json_t *advice;
    int64_t own_nodes;
    bool is_uniform, can_reduce;
    bool has_cut_gpus, has_cut_cpus; /* a job may get CPUs for each GPU, and memory for either */
};

static int64_t round_up(double value)
{
    return (int64_t)ceil(value);
}

static double most(const struct study *study, const char *key)
{
    const json_t *node;
    double found = 0;
    size_t i;

    json_array_foreach (study->nodes, i, node)
        found = fmax(found, get_real(node, key));
    return found;
}

/* Takes over `flags`, which has one on each line and may be NULL. */
PRINTF_LIKE(3) static void advise(struct study *study, char *flags, const char *pattern, ...)
{
    AUTO_FREE char *owned = flags;
    AUTO_STRV struct strv each = strv_split(owned ? owned : "", "\n"), lines = {0};
    json_t *record = record_new();
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *reason = vformat(pattern, arguments);
    va_end(arguments);
    for (size_t i = 0; i < each.count; i++)
        strv_addf(&lines, "#SBATCH %s", each.items[i]);
    put_strv(record, "sbatch", &lines);
    put_text(record, "reason", reason);
    list_add(study->advice, record);
}

/* A GPU that was not measured may have been in use. */
static int64_t gpus_needed(const json_t *node)
{
    const json_t *gpu;
    int64_t used = 0, reserved = round_up(get_real(node, "peak_gpus_reserved"));
    size_t i;

    json_array_foreach (json_object_get(node, "gpus"), i, gpu)
        used += !get_flag(gpu, "idle");
    return used > reserved ? used : reserved;
}

/* An actor that only holds data uses no CPU, and by default reserves none. */
static bool is_spare(const json_t *node)
{
    bool is_empty = get_real(node, "peak_memory") <= IDLE_MEMORY(get_real(node, "cpus")) &&
                    get_real(node, "peak_object_store") <= 0.1 * GIB;

    return !get_flag(node, "head") && is_empty && get_flag(node, "cpus_idle") &&
           gpus_needed(node) == 0 && get_real(node, "peak_cpus_reserved") == 0 &&
           get_real(node, "peak_memory_reserved") == 0;
}

static void advise_on_nodes(struct study *study)
{
    AUTO_STRV struct strv spare = {0};
    const json_t *node;
    double waiting = get_real(study->usage, "waiting_percent");
    double busy =
        fmax(get_real(study->usage, "cpu_percent"), get_real(study->usage, "gpu_percent"));
    bool has_grown = (size_t)study->own_nodes < json_array_size(study->nodes);
    size_t i;

    json_array_foreach (study->nodes, i, node) {
        if (is_spare(node))
            strv_add(&spare, get_text(node, "name"));
    }
    AUTO_FREE char *names = hostlist_compress(&spare);
    if (spare.count > 0 && study->can_reduce && most(study, "peak_spilled") == 0) {
        advise(study, format("--nodes=%" PRId64, study->own_nodes - (int64_t)spare.count),
               "No work was seen on %s. Lower any --ntasks or --gpus to match.", names);
    } else if (waiting >= MOSTLY_WAITING_PERCENT && busy >= BUSY_PERCENT && !has_grown) {
        advise(study, format("--ray-max-nodes=%" PRId64, 2 * study->own_nodes),
               "The cluster was %.0f%% busy, and more work waited for %.0f%% of the time. With "
               "this line it grows while work waits.",
               busy, waiting);
    }
}

/* The object store is a part of the memory, and so is what tasks can reserve. */
static double memory_needed(const struct study *study)
{
    double has = get_real(study->typical, "memory"),
           store = get_real(study->typical, "object_store");
    double for_store = most(study, "peak_object_store") * MARGIN * has / store;
    double for_tasks = most(study, "peak_memory_reserved") * has / (has - store);

    return fmax(fmax(most(study, "peak_memory") * MARGIN, LEAST_GIB * GIB),
                fmax(for_store, for_tasks));
}

static char *cpu_flags(int64_t cpus)
{
    return format("--ntasks-per-node=1\n--cpus-per-task=%" PRId64, cpus);
}

/* If no reservation was seen, the tasks fell between the samples, and their size is unknown. */
static void advise_on_cpus(struct study *study)
{
    double used = most(study, "peak_cpus"), reserved = most(study, "peak_cpus_reserved");
    int64_t has = get_number(study->typical, "cpus");
    int64_t needed = round_up(fmax(fmax(used * CPU_MARGIN, reserved), 1));

    if (!study->facts->has_memory) /* then Ray's share of it follows the CPUs */
        needed = round_up(fmax((double)needed, (double)has * memory_needed(study) /
                                                   get_real(study->typical, "memory")));
    study->has_cut_cpus =
        study->can_reduce && reserved > 0 && (double)needed <= WORTHWHILE * (double)has;
    if (study->has_cut_cpus) {
        advise(study, cpu_flags(needed),
               "No node used more than %.1f of its %" PRId64
               " CPUs, and Ray's tasks were seen to reserve at "
               "most %g. Keep enough for your largest task, since a short one can go "
               "unseen." NO_OTHER_CPUS,
               used, has, reserved);
    } else if (study->has_cut_gpus) {
        advise(study, cpu_flags(has), "Keep the CPUs as they were." NO_OTHER_CPUS);
    } else if (study->can_reduce && used * 2 < reserved) {
        advise(study, NULL,
               "Ray's tasks reserved up to %g CPUs on a node, but no node used more than %.1f. If "
               "they mostly wait, a smaller num_cpus lets more of them run at once.",
               reserved, used);
    }
}

static void advise_on_gpus(struct study *study)
{
    int64_t has = (int64_t)json_array_size(json_object_get(study->typical, "gpus")), needed = 0;
    const json_t *node;
    size_t i;

    json_array_foreach (study->nodes, i, node)
        needed = gpus_needed(node) > needed ? gpus_needed(node) : needed;
    study->has_cut_gpus = study->can_reduce && needed < has;
    if (!study->has_cut_gpus)
        return;

    const char *type = study->facts->gpu_type ? study->facts->gpu_type : "";
    if (needed == 0)
        advise(study, NULL, "No GPU was seen in use or reserved, so ask for none.");
    else
        advise(study, format("--gpus-per-node=%s%s%" PRId64, type, *type ? ":" : "", needed),
               "No node used or reserved more than %" PRId64 " of its %" PRId64
               " GPUs." NO_OTHER_GPUS,
               needed, has);
}

static char *memory_flag(double bytes)
{
    return format("--mem=%" PRId64 "G", round_up(bytes / GIB));
}

static void advise_on_memory(struct study *study)
{
    double has = get_real(study->typical, "memory"), peak = most(study, "peak_memory");
    double store = get_real(study->typical, "object_store"), spilled = most(study, "peak_spilled");

    if (!study->facts->has_memory || store <= 0 || store >= has)
        return;

    double needed = memory_needed(study);
    if (most(study, "oom_kills") > 0) {
        advise(study, memory_flag(has * 2),
               "The job ran out of its %s of memory on a node." NO_OTHER_MEMORY,
               size_text((int64_t)has).text);
    } else if (peak >= FULL_MEMORY * has) {
        advise(study, memory_flag(has * MARGIN),
               "A node used %.0f%% of its %s of memory, and Ray kills tasks when it is nearly "
               "full." NO_OTHER_MEMORY,
               100 * peak / has, size_text((int64_t)has).text);
    } else if (spilled > 0) {
        advise(study, memory_flag((store + spilled) * has / store),
               "A node spilled %s to disk, since its object store of %s was full. The store grows "
               "with the memory, unless --ray-object-store gives it a size." NO_OTHER_MEMORY,
               size_text((int64_t)spilled).text, size_text((int64_t)store).text);
    } else if (study->can_reduce && (double)round_up(needed / GIB) * GIB <= WORTHWHILE * has) {
        advise(study, memory_flag(needed),
               "No node used more than %s of its %s of memory." NO_OTHER_MEMORY,
               size_text((int64_t)peak).text, size_text((int64_t)has).text);
    } else if (study->has_cut_cpus || study->has_cut_gpus) {
        advise(study, format("--mem=%" PRId64 "M", (int64_t)has >> 20),
               "Keep the memory as it was." NO_OTHER_MEMORY);
    }
}

static char *time_flag(int64_t seconds)
{
    return format("--time=%s", duration_text(seconds).text);
}

static void advise_on_time(struct study *study)
{
    int64_t limit = get_number(study->report, "time_limit"),
            ran = get_number(study->report, "seconds");
    int64_t idle = ran - get_number(study->usage, "last_busy_seconds");
    int64_t took = study->facts->seconds_before + ran;
    int64_t needed = round_up((double)took * MARGIN / TIME_STEP_S) * TIME_STEP_S;
    bool has_timed_out =
        text_is(study->report, "outcome", "timeout") && study->facts->is_whole_work;

    if (has_timed_out && idle >= IDLE_END_LEAST_S && idle >= ran / 10) {
        advise(
            study, NULL,
            "The job met its time limit, but no CPU or GPU was seen at work in its last %s. More "
            "time may not help; see where it waited in stacks.txt, among its logs.",
            duration_text(idle).text);
    } else if (has_timed_out && limit > 0 && is_known(study->usage, "last_busy_seconds")) {
        advise(
            study, time_flag(2 * limit),
            "The job was still working at its time limit of %s. A program that saves checkpoints "
            "can use --ray-requeue instead.",
            duration_text(limit).text);
    } else if (study->can_reduce && needed <= limit / 2) {
        advise(study, time_flag(needed),
               "The job took %s of its %s. A job that asks for less time often starts sooner.",
               duration_text(took).text, duration_text(limit).text);
    }
}

static void look_at_nodes(struct study *study)
{
    const json_t *node, *typical = study->typical;
    size_t i;

    json_array_foreach (study->nodes, i, node) {
        bool is_measured =
            is_known(node, "peak_cpus") && is_known(node, "peak_cpus_reserved") &&
            get_real(node, "measured_seconds") >= LEAST_MEASURED * get_real(node, "seconds");

        study->can_reduce &= is_measured && !get_flag(node, "lost") && !get_flag(node, "added");
        if (get_flag(node, "added"))
            continue;
        study->own_nodes++;
        study->is_uniform &= get_number(node, "cpus") == get_number(typical, "cpus") &&
                             get_number(node, "memory") == get_number(typical, "memory") &&
                             json_array_size(json_object_get(node, "gpus")) ==
                                 json_array_size(json_object_get(typical, "gpus"));
    }
}

json_t *advice_for(const json_t *report, const struct advice_facts *facts)
{
    const json_t *nodes = json_object_get(report, "nodes");
    struct study study = {report,
                          json_object_get(report, "usage"),
                          nodes,
                          json_array_get(nodes, 0),
                          facts,
                          list_new(),
                          .is_uniform = true};

    study.can_reduce = facts->is_whole_work && text_is(report, "outcome", "completed") &&
                       get_number(report, "seconds") >= USAGE_LEAST_MS / 1000;
    look_at_nodes(&study);
    if (!facts->is_whole_job || study.own_nodes == 0)
        return study.advice;
    if (study.is_uniform) { /* or no one line would fit them all */
        advise_on_nodes(&study);
        advise_on_gpus(&study);
        advise_on_cpus(&study);
        advise_on_memory(&study);
    }
    advise_on_time(&study);
    return study.advice;
}
