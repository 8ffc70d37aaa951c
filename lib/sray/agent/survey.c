/* The agent's first work: learn the node's share, make its folders, and try its network. */
#include <errno.h>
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
#include "slurm/settings.h"
#include "util/env.h"
#include "util/files.h"
#include "util/socket.h"

enum {
    PROOF_PATIENCE_MS = 5000
};

/* The client hook hands a TMPDIR over only if it is not this one. */
static int note_own_tmpdir(const struct agent *agent)
{
    AUTO_FREE char *link = format("%s/" FOLDER_TMPDIR, agent->folder);
    const char *own = getenv_or("TMPDIR", NULL);

    return !own || symlink(own, link) == 0 || errno == EEXIST ? 0 : -1;
}

static bool make_folders_for(struct agent *agent, const json_t *order)
{
    const char *folder = get_text(order, "folder");
    AUTO_FREE char *tmpdir = path_parent(folder);
    AUTO_FREE char *job_folder = folder_of_job(folder, agent->job, own_node_name());

    folder_sweep(tmpdir); /* what a crashed node, or a site without the plugin, was left with */
    agent->folder = copy(folder);
    cleanup_start(&agent->cleanup, folder);
    agent->folder_lock = folder_open(folder, get_text(order, "token"));
    if (agent->folder_lock < 0 || make_folders(job_folder, S_IRWXU) < 0 ||
        scripts_write(job_folder) < 0 || note_own_tmpdir(agent) < 0) {
        agent_report(agent, MESSAGE_FAILED, "cannot use %s: %s", folder,
                     errno == EPERM ? "someone else made it first; submit the job again"
                                    : strerror(errno));
        return false;
    }
    agent->job_folder = copy(job_folder);
    agent->logs = copy(get_text(order, "logs"));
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
    if (memory > 0)
        return memory;
    return memory_by_cpus(hardware, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                          sysconf(_SC_NPROCESSORS_ONLN));
}

void survey_node(struct agent *agent, const json_t *order)
{
    const json_t *share = json_object_get(order, "share");

    if (agent->folder || !make_folders_for(agent, order) ||
        !make_spill_folder(agent, get_text_or(order, "spill", NULL)))
        return;
    packages_make_folder(agent);
    /* Ray's daemons detach themselves; this keeps them below us, where Slurm and we find them. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        agent_report(agent, MESSAGE_FAILED, "cannot adopt Ray's daemons: %s", strerror(errno));
        return;
    }
    agent->hardware = hardware_survey(&(struct share){
        .cpus = agent->job ? (int)getenv_number("SLURM_CPUS_ON_NODE", 1) : 0,
        .cpu_ids = getenv(HANDOVER_CORES) ? NULL : get_text_or(share, "cpu_ids", NULL),
        .core_ids = getenv(HANDOVER_CORES),
        .gpu_type = get_text_or(share, "gpu_type", NULL),
        .env = &agent->env,
    });

    json_t *hardware = hardware_report(agent->hardware);
    int64_t memory = memory_of(share, hardware);
    struct memory_plan plan =
        memory_plan(get_text(order, "object_store"), memory, free_space("/dev/shm"));
    if (plan.warning)
        agent_report(agent, MESSAGE_WARNING, "%s", plan.warning);
    if (plan.error) {
        agent_report(agent, MESSAGE_FAILED, "%s", plan.error);
    } else {
        json_t *answer = message_new(MESSAGE_SURVEYED);

        put(answer, "hardware", json_incref(hardware));
        put_number(answer, "memory", memory);
        put_number(answer, "object_store", plan.object_store);
        put_text(answer, "spill", agent->spill);
        channel_send(agent->channel, answer);
    }
    free(plan.warning);
    free(plan.error);
}

struct strv survey_node_variables(const struct agent *agent, const struct strv *users_env)
{
    struct strv variables = hardware_network_defaults(agent->hardware, agent->interface, users_env);

    env_set(&variables, "VLLM_HOST_IP", agent->address);
    return variables;
}

static void conclude_proof(struct agent *agent, int error)
{
    json_t *answer = message_new(MESSAGE_PROVED);
    AUTO_STRV struct strv variables = survey_node_variables(agent, &agent->env);

    timer_stop(&agent->proof_limit);
    watch_close(&agent->proof);
    put_text(answer, "error", error ? strerror(error) : NULL);
    put_strv(answer, "variables", &variables);
    channel_send(agent->channel, answer);
}

static void on_proof_answered(void *context)
{
    struct agent *agent = context;

    conclude_proof(agent, socket_error(agent->proof.fd));
}

static void on_proof_unanswered(void *context)
{
    conclude_proof(context, ETIMEDOUT);
}

void survey_prove_network(struct agent *agent, const json_t *order)
{
    if (!agent->hardware)
        return;
    free(agent->interface);
    free(agent->address);
    agent->interface = copy(get_text(order, "interface"));
    agent->address = copy(get_text(order, "address"));

    const char *head = get_text_or(order, "head", NULL); /* none outside Slurm */
    int fd = head ? socket_connect(head, agent->address) : -1;
    if (fd < 0) {
        conclude_proof(agent, head ? errno : 0);
        return;
    }
    watch_close(&agent->proof);
    watch_start(&agent->proof, fd, EPOLLOUT, on_proof_answered, agent);
    timer_start(&agent->proof_limit, PROOF_PATIENCE_MS, on_proof_unanswered, agent);
}
