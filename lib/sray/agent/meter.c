/* Measures what the job uses on this node, every few seconds and when asked. Each look is taken in
 * a thread, since a file system or a GPU's driver can stall it. */
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "agent/state.h"
#include "hardware/gpu_meter.h"
#include "hardware/hardware.h"
#include "inspect/programs.h"
#include "util/background.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/io.h"
#include "util/oom.h"

enum {
    LOOK_EVERY_MS = 5500,  /* a little longer than a small cluster's supervisor waits to ask */
    PAUSE_PER_COST = 1000, /* so that looking takes no more than 0.1% of a CPU */
    LONGEST_PAUSE_MS = 60000,
    SHORTEST_RATE_MS = 500, /* CPU time moves in steps of 10 ms */
};

/* A mean over time, of what may be unknown at times. */
struct mean {
    double sum;
    int64_t ms;
};

struct meter {
    struct agent *agent;
    struct background background;
    struct timer timer;
    bool owes_sample, owes_view;
    int64_t rested_at;

    /* While a look runs, these are the thread's. */
    bool makes_view;
    struct processes processes;
    char *cpu_file; /* of the job's cgroup, or NULL */
    struct gpu_meter *gpu_meter;
    struct gpu_reading *gpus;
    int gpu_count;
    int64_t cpu_ms, memory, spilled, cost_us;
    double cpus;
    json_t *view;

    /* Since the last SAMPLED. */
    int64_t looked_at, reported_cpu_ms, memory_peak;
    double cpus_peak;
    struct mean mean_memory, *gpu_percent;
};

static void read_cpus_and_memory(struct meter *meter)
{
    const struct memory_group *group = &meter->agent->memory.group;
    int64_t before = meter->cpu_ms, elapsed = clock_ms() - meter->processes.scanned_at;
    bool is_first = !meter->processes.scanned_at;

    processes_scan(&meter->processes);
    meter->cpu_ms = meter->cpu_file ? cpu_group_ms(meter->cpu_file) : meter->processes.cpu_ms;
    meter->memory = group->path ? memory_group_used(group) : meter->processes.memory;
    if (is_first)
        meter->reported_cpu_ms = meter->cpu_ms;
    else if (elapsed >= SHORTEST_RATE_MS)
        meter->cpus = (double)(meter->cpu_ms - before) / (double)elapsed;
}

static json_t *describe_gpu(struct gpu_reading reading)
{
    json_t *gpu = record_new();

    put_number_if(gpu, "percent", reading.percent != GPU_UNKNOWN, reading.percent);
    put_number_if(gpu, "memory_used", reading.memory_used != GPU_UNKNOWN, reading.memory_used);
    put_number_if(gpu, "memory", reading.memory != GPU_UNKNOWN, reading.memory);
    return gpu;
}

static json_t *make_view(const struct meter *meter)
{
    json_t *view = record_new(), *gpus = list_new();
    json_auto_t *waiting = list_new();
    json_auto_t *programs = programs_find(&meter->processes, meter->agent->folder, waiting);

    put(view, "cpus_used", meter->cpus < 0 ? json_null() : json_real(meter->cpus));
    put_number(view, "memory_used", meter->memory);
    put_number(view, "spilled", meter->spilled);
    for (int i = 0; i < meter->gpu_count; i++)
        list_add(gpus, describe_gpu(meter->gpus[i]));
    put(view, "gpus", gpus);
    put(view, "running", programs_merge(programs));
    put(view, "waiting", programs_merge(waiting));
    return view;
}

static int64_t thread_cpu_us(void)
{
    struct timespec time = {0};

    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time); /* which Linux always has */
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void look(void *context)
{
    struct meter *meter = context;

    if (!meter->gpu_meter)
        meter->gpu_meter = gpu_meter_open(hardware_gpus(meter->agent->hardware), "");

    int64_t began = thread_cpu_us();
    if (clock_ms() - meter->processes.scanned_at >= SHORTEST_RATE_MS)
        read_cpus_and_memory(meter);
    meter->spilled = tree_size(meter->agent->spill);
    for (int i = 0; i < meter->gpu_count; i++)
        meter->gpus[i] = gpu_meter_read(meter->gpu_meter, i);
    meter->cost_us = thread_cpu_us() - began;
    meter->view = meter->makes_view ? make_view(meter) : NULL;
}

static void mean_add(struct mean *mean, int64_t value, int64_t ms)
{
    if (value >= 0)
        *mean = (struct mean){mean->sum + (double)value * (double)ms, mean->ms + ms};
}

/* Starts the next one too. It is negative if nothing was known. */
static double mean_take(struct mean *mean)
{
    double value = mean->ms > 0 ? mean->sum / (double)mean->ms : -1;

    *mean = (struct mean){0};
    return value;
}

static void accumulate(struct meter *meter)
{
    int64_t ms = meter->looked_at ? clock_ms() - meter->looked_at + 1 : 1;

    meter->looked_at = clock_ms();
    mean_add(&meter->mean_memory, meter->memory, ms);
    for (int i = 0; i < meter->gpu_count; i++)
        mean_add(&meter->gpu_percent[i], meter->gpus[i].percent, ms);
    if (meter->memory > meter->memory_peak)
        meter->memory_peak = meter->memory;
    if (meter->cpus > meter->cpus_peak)
        meter->cpus_peak = meter->cpus;
}

static void send_sample(struct meter *meter)
{
    struct memory_watch *watch = &meter->agent->memory; /* which looks far more often */
    json_auto_t *gpus = list_new();

    for (int i = 0; i < meter->gpu_count; i++) {
        json_t *gpu = describe_gpu(meter->gpus[i]);
        double percent = mean_take(&meter->gpu_percent[i]);

        put(gpu, "percent", percent < 0 ? json_null() : json_real(percent));
        list_add(gpus, gpu);
    }
    link_send(
        meter->agent->link,
        &(struct message){
            MESSAGE_SAMPLED,
            .sampled = {
                .cpu_ms = meter->cpu_ms - meter->reported_cpu_ms,
                .peak_millicpus = (int64_t)(meter->cpus_peak * 1000),
                .memory = (int64_t)mean_take(&meter->mean_memory),
                .peak_memory = watch->peak > meter->memory_peak ? watch->peak : meter->memory_peak,
                .object_store = meter->processes.object_store,
                .spilled = meter->spilled,
                .oom_kills = oom_kill_count(),
                .gpus = gpus,
            }});
    meter->reported_cpu_ms = meter->cpu_ms;
    meter->cpus_peak = 0;
    meter->memory_peak = 0;
    meter->owes_sample = false;
}

static void start_look(void *context);

static void plan_look(struct meter *meter)
{
    int64_t rest = meter->rested_at - clock_ms(), pause = meter->owes_sample ? 0 : LOOK_EVERY_MS;

    if (!background_is_busy(&meter->background))
        timer_start(&meter->timer,
                    meter->owes_view ? 0
                    : rest > pause   ? rest
                                     : pause,
                    start_look, meter);
}

static void on_looked(void *context)
{
    struct meter *meter = context;
    json_auto_t *view = meter->view;
    int64_t rest = meter->cost_us * PAUSE_PER_COST / 1000;

    meter->rested_at = clock_ms() + (rest < LONGEST_PAUSE_MS ? rest : LONGEST_PAUSE_MS);
    accumulate(meter);
    if (view) {
        link_send(meter->agent->link, &(struct message){MESSAGE_LOOKED, .looked.view = view});
        meter->owes_view = false;
    }
    if (meter->owes_sample)
        send_sample(meter);
    plan_look(meter);
}

static void start_look(void *context)
{
    struct meter *meter = context;

    meter->makes_view = meter->owes_view;
    if (meter->agent->state < AGENT_STOPPING)
        background_add(&meter->background, look, on_looked, meter);
}

struct processes agent_processes(const struct agent *agent)
{
    return (struct processes){getpid(), agent->job ? 0 : getppid(), .is_step = agent->is_of_step};
}

void meter_start(struct agent *agent)
{
    struct meter *meter = agent->meter = allocate(sizeof(*meter));
    AUTO_FREE char *membership = read_file("/proc/self/cgroup", CGROUPS_MAX, NULL);
    size_t gpus = (size_t)hardware_gpus(agent->hardware)->count;

    *meter = (struct meter){
        .agent = agent,
        .processes = agent_processes(agent),
        .cpu_file =
            cpu_group_find(membership ? membership : "", "/sys/fs/cgroup", agent->is_of_step),
        .gpus = allocate(gpus * sizeof(*meter->gpus)),
        .gpu_count = (int)gpus,
        .cpus = -1,
        .gpu_percent = allocate(gpus * sizeof(*meter->gpu_percent)),
    };
    start_look(meter);
}

void meter_on_order(struct agent *agent, enum message_type order)
{
    struct meter *meter = agent->meter;

    if (!meter)
        return;
    meter->owes_sample |= order == MESSAGE_SAMPLE;
    meter->owes_view |= order == MESSAGE_LOOK;
    plan_look(meter);
}

/* At once, before Ray's processes end and take their figures with them. */
void meter_finish(struct agent *agent)
{
    struct meter *meter = agent->meter;

    if (!meter || background_is_busy(&meter->background))
        return;
    read_cpus_and_memory(meter);
    accumulate(meter);
    send_sample(meter);
}
