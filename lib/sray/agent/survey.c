/* The agent's first work: learn the node's share, make its folders, and try its network. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/spill.h"
#include "agent/state.h"
#include "handover.h"
#include "hardware/hardware.h"
#include "ray/folder.h"
#include "ray/memory_plan.h"
#include "ray/scripts.h"
#include "ray/start_line.h"
#include "slurm/job_variables.h"
#include "slurm/settings.h"
#include "util/env.h"
#include "util/files.h"
#include "util/socket.h"
#include "util/units.h"

enum {
    PROBE_PATIENCE_MS = 5000
};

/* The client hook hands a TMPDIR over only if it is not this one. */
static int note_own_tmpdir(const struct agent *agent)
{
    AUTO_FREE char *link = format("%s/" FOLDER_TMPDIR, agent->folder);
    const char *own = getenv_or("TMPDIR", NULL);

    return !own || symlink(own, link) == 0 || errno == EEXIST ? 0 : -1;
}

/* Drivers and workers allow that process to trace them, which Yama asks for. */
static int name_as_tracer(const struct agent *agent)
{
    AUTO_FREE char *link = format("%s/" FOLDER_TRACER, agent->folder),
                   *pid = format("%d", getpid());

    return symlink(pid, link) == 0 || errno == EEXIST ? 0 : -1;
}

static bool make_folders_for(struct agent *agent, const struct message *order)
{
    const char *folder = order->survey.folder;
    AUTO_FREE char *tmpdir = path_parent(folder);
    AUTO_FREE char *job_folder = folder_of_job(folder, agent->job, own_node_name());

    folder_sweep(tmpdir); /* what a crashed node, or a site without the plugin, was left with */
    agent->folder = copy(folder);
    cleanup_start(&agent->cleanup, folder);
    agent->folder_lock = folder_open(folder, order->survey.token);
    if (agent->folder_lock < 0 || make_folders(job_folder, S_IRWXU) < 0 ||
        scripts_write(job_folder) < 0 || note_own_tmpdir(agent) < 0 || name_as_tracer(agent) < 0) {
        agent_report(agent, MESSAGE_FAILED, "cannot use %s: %s", folder,
                     errno == EPERM ? "someone else made it first; submit the job again"
                                    : strerror(errno));
        return false;
    }
    agent->job_folder = copy(job_folder);
    agent->logs = copy(order->survey.logs);
    return true;
}

/* Its own name is unguessable too, since `parent` may be open to all and shared by the nodes. */
static bool make_spill_folder(struct agent *agent, const char *wanted)
{
    AUTO_FREE char *tmpdir = path_parent(agent->folder);
    AUTO_FREE char *parent = wanted ? copy(wanted) : spill_default_parent(tmpdir);
    AUTO_FREE char *link = format("%s/" FOLDER_SPILL, agent->job_folder);

    if (!parent) {
        agent_report(agent, MESSAGE_FAILED,
                     "found no disk for objects to spill to; name a folder with --ray-spill=DIR");
        return false;
    }
    AUTO_FREE char *random = folder_new_path(parent);
    agent->spill = format("%s.spill", random);
    if (make_folders(parent, S_IRWXU) < 0 || symlink(agent->spill, link) < 0 ||
        mkdir(agent->spill, S_IRWXU) < 0) {
        agent_report(agent, MESSAGE_FAILED, "cannot spill to %s: %s; change --ray-spill", parent,
                     strerror(errno));
        return false;
    }
    if (is_below_planted(parent)) { /* only now, or it could be planted in between */
        agent_report(agent, MESSAGE_FAILED,
                     "cannot spill to %s: another user made it or a folder above it, and could "
                     "swap what is there; change --ray-spill",
                     parent);
        return false;
    }
    if (is_in_memory(parent)) {
        agent_report(agent, MESSAGE_WARNING,
                     "%s is in memory, so what spills there counts against the job's", parent);
    }
    return true;
}

static int64_t memory_of(const json_t *share, const json_t *hardware)
{
    int64_t memory = getenv_number(HANDOVER_MEMORY, 0) << 20;

    if (memory == 0)
        memory = get_number(share, "memory");
    if (memory == 0)
        memory = get_number(share, "memory_per_cpu") * get_number(hardware, "cpus");
    if (memory > 0)
        return memory;
    return memory_by_cpus(hardware, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                          sysconf(_SC_NPROCESSORS_ONLN));
}

/* The counts that Ray will have here, which the user's options can change. */
static void report_counts(struct agent *agent, const json_t *settings, int64_t memory,
                          int64_t object_store)
{
    json_t *hardware = hardware_report(agent->hardware);
    json_auto_t *counts = record_new();
    int64_t cpus = get_number(hardware, "cpus");
    int64_t offered = agent->is_head ? setting_count(settings, OPTION_HEAD_CPUS, cpus) : cpus;

    if (offered > cpus) {
        agent_report(agent, MESSAGE_FAILED,
                     "--ray-head-cpus=%" PRId64 ", but the job has %s here; lower it, or ask for "
                     "more CPUs",
                     offered, count_text(cpus, "CPU").text);
        return;
    }
    put_flag(counts, "head", agent->is_head);
    put_number(counts, "cpus", offered);
    put_number(counts, "gpus", get_number(hardware, "gpus"));
    put_number(counts, "memory", memory);
    put_number(counts, "object_store", object_store);
    ray_apply_counts(counts, settings);

    struct message report = {MESSAGE_SURVEYED,
                             .surveyed = {get_number(counts, "cpus"), get_number(counts, "gpus"),
                                          get_number(counts, "memory"),
                                          get_number(counts, "object_store"), memory, agent->spill,
                                          hardware}};
    if (json_object_get(settings, SETTING_CONTAINER))
        containers_start_jobs(agent, json_object_get(settings, SETTING_CONTAINER), &report);
    else
        link_send(agent->link, &report);
}

void survey_node(struct agent *agent, const struct message *order)
{
    const json_t *share = order->survey.share, *settings = order->survey.settings;

    agent->is_head = order->survey.is_head;
    agent->is_of_step = get_flag(settings, SETTING_IS_STEP);
    agent->should_outlive_sigterm = get_flag(settings, SETTING_OUTLIVE_SIGTERM);
    agent->starts_fast = setting_switch(settings, OPTION_FAST_START, false);
    if (agent->folder || !make_folders_for(agent, order) ||
        !make_spill_folder(agent, get_text_or(share, "spill", NULL)))
        return;
    packages_make_folder(agent);
    /* Ray's daemons detach themselves; this keeps them below us, where Slurm and we find them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        agent_report(agent, MESSAGE_FAILED, "cannot adopt Ray's daemons: %s", strerror(errno));
        return;
    }
    agent->hardware = hardware_survey(&(struct share){
        .cpus = agent->job ? job_variables_cpus(&agent->env, own_node_name()) : 0,
        .cpu_ids = getenv(HANDOVER_CORES) ? NULL : get_text_or(share, "cpu_ids", NULL),
        .core_ids = getenv(HANDOVER_CORES),
        .gpu_type = get_text_or(share, "gpu_type", NULL),
        .env = &agent->env,
    });

    const json_t *hardware = hardware_report(agent->hardware);
    AUTO_STRV struct strv warnings = get_strv(hardware, "warnings");
    int64_t memory = memory_of(share, hardware);
    struct memory_plan plan =
        memory_plan(setting(settings, OPTION_OBJECT_STORE), memory, free_space("/dev/shm"));
    agent->share = json_deep_copy(share);
    if (get_flag(share, "is_share_unknown"))
        put_number(agent->share, "gpus", get_number(hardware, "gpus"));
    memory_watch_start(agent, get_number(hardware, "cpus"));
    meter_start(agent);
    if (plan.warning)
        strv_add(&warnings, plan.warning);
    for (size_t i = 0; i < warnings.count; i++)
        agent_report(agent, MESSAGE_WARNING, "%s", warnings.items[i]);
    if (plan.error)
        agent_report(agent, MESSAGE_FAILED, "%s", plan.error);
    else
        report_counts(agent, settings, memory, plan.object_store);
    free(plan.warning);
    free(plan.error);
}

struct strv survey_node_variables(const struct agent *agent, const struct strv *users_env)
{
    struct strv variables = hardware_network_defaults(agent->hardware, agent->interface, users_env);

    env_set(&variables, "VLLM_HOST_IP", agent->address);
    return variables;
}

static void end_probe(struct agent *agent, int error)
{
    AUTO_STRV struct strv variables = survey_node_variables(agent, &agent->env);
    AUTO_FREE char *text =
        error ? format("cannot reach the head at %s from %s (%s): %s", agent->probed_head,
                       agent->address, agent->interface, strerror(error))
              : NULL;

    timer_stop(&agent->probe_limit);
    watch_close(&agent->probe);
    link_send(agent->link, &(struct message){MESSAGE_PROBED, .probed = {text, variables}});
}

/* Also at the time limit, which a suspended job can pass with its connection made. */
static void on_probe_over(void *context)
{
    struct agent *agent = context;
    AUTO_FREE char *peer = socket_peer(agent->probe.fd);
    int error = socket_error(agent->probe.fd);

    end_probe(agent, error ? error : *peer ? 0 : ETIMEDOUT);
}

void survey_probe_network(struct agent *agent, const struct message *order)
{
    const char *head = order->probe.head;

    if (!agent->hardware)
        return;
    replace_text(&agent->interface, order->probe.interface);
    replace_text(&agent->address, order->probe.address);
    free(agent->probed_head);
    agent->probed_head = address_host(head ? head : "");

    int fd = head ? socket_connect(head, agent->address) : -1;
    if (fd < 0) {
        end_probe(agent, head ? errno : 0);
        return;
    }
    watch_close(&agent->probe);
    watch_start(&agent->probe, fd, EPOLLOUT, on_probe_over, agent);
    timer_start(&agent->probe_limit, PROBE_PATIENCE_MS, on_probe_over, agent);
}
