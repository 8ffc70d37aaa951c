#include "agent/agent.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/state.h"
#include "handover.h"
#include "proto/credentials.h"
#include "ray/folder.h"
#include "slurm/job_variables.h"
#include "util/env.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/oom.h"
#include "values.h"

enum {
    /* A node that leaves a living cluster needs time to tell the GCS. */
    LEAVING_GRACE_MS = 5000,
    ENDING_GRACE_MS = 500,
    REDIAL_MS = 15000, /* a supervisor that is swamped drops callers */
};

const char *own_node_name(void)
{
    static char host[HOST_NAME_MAX + 1] = "localhost";

    (void)gethostname(host, sizeof(host) - 1); /* or the fallback stays */
    return getenv("SLURM_JOB_ID") ? getenv_or("SLURMD_NODENAME", host) : host;
}

void agent_report(struct agent *agent, enum message_type type, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    link_send(agent->link, type == MESSAGE_FAILED ? &(struct message){type, .failed.text = text}
                                                  : &(struct message){type, .warning.text = text});
}

static void forgo_local_copy_of_logs(const struct agent *agent)
{
    AUTO_FREE char *link = format("%s/" FOLDER_KEEP_LOGS, agent->job_folder);

    (void)unlink(link); /* absent if Ray never started */
}

void agent_take(struct agent *agent, enum agent_input input, const struct message *cause)
{
    switch (agent_step(&agent->state, input)) {
    case DO_NOTHING:
        break;
    case DO_LAUNCH:
        daemons_launch(agent, cause);
        break;
    case DO_REPORT_FAILURE:
        link_send(agent->link, cause);
        break;
    case DO_END_RAY:
        daemons_end(agent, cause->type == MESSAGE_STOP && cause->stop.graceful ? LEAVING_GRACE_MS
                                                                               : ENDING_GRACE_MS);
        break;
    case DO_SAY_FAREWELL_AND_END_RAY:
        stacks_ask_for_last(agent);
        meter_finish(agent);
        link_send(agent->link, cause);
        daemons_end(agent, ENDING_GRACE_MS);
        break;
    case DO_COMPLAIN_AND_END_RAY:
        say("%s: lost the supervisor (%s)", own_node_name(), cause->failed.text);
        daemons_end(agent, ENDING_GRACE_MS);
        break;
    case DO_REPORT_HALTED:
        link_send(agent->link, &(struct message){.type = MESSAGE_HALTED});
        break;
    case DO_SEND_LOG:
        if (upload_next(agent))
            break;
        forgo_local_copy_of_logs(agent);
        agent_take(agent, INPUT_LOGS_SENT, cause);
    }
}

static void on_stop(struct agent *agent, const struct message *order)
{
    int64_t kills = oom_kill_count();
    bool sends_logs = agent->job_folder && order->stop.logs;
    AUTO_FREE char *problem = agent->disk_watch.deadline ? disk_problem(agent) : NULL;

    meter_finish(agent);
    if (kills > 0) {
        agent_report(agent, MESSAGE_WARNING,
                     "the job ran out of memory here, and the kernel killed %s; raise --mem",
                     kills == 1 ? "a process" : "some processes");
    }
    disk_warn_of_full_shm(agent);
    if (problem && order->stop.logs) /* the command may have failed before the next look */
        agent_report(agent, MESSAGE_WARNING, "%s", problem);
    if (agent->job_folder && !sends_logs)
        forgo_local_copy_of_logs(agent);
    agent_take(agent, sends_logs ? INPUT_STOP_WITH_LOGS : INPUT_STOP, order);
}

static void measure(const struct agent *agent)
{
    int64_t spilled = agent->spill ? tree_size(agent->spill) : 0;

    link_send(agent->link, &(struct message){MESSAGE_MEASURED, .measured.spilled = spilled});
}

static void on_order(void *context, const struct message *order)
{
    struct agent *agent = context;

    if (agent->state >= AGENT_STOPPING && order->type != MESSAGE_MORE_LOG)
        return;
    switch (order->type) {
    case MESSAGE_SURVEY:
        survey_node(agent, order);
        break;
    case MESSAGE_PROBE:
        survey_probe_network(agent, order);
        break;
    case MESSAGE_PREPARE:
        agent_take(agent, INPUT_PREPARE, order);
        break;
    case MESSAGE_START:
    case MESSAGE_START_SERVICES:
    case MESSAGE_RESTART_DAEMON:
    case MESSAGE_ASK:
    case MESSAGE_ASK_LOAD:
    case MESSAGE_ASK_WORK:
    case MESSAGE_DRAIN_NODE:
        daemons_order(agent, order);
        break;
    case MESSAGE_HALT:
        agent_take(agent, INPUT_HALT, order);
        break;
    case MESSAGE_IDENTIFY:
        clients_identify(agent, order->identify.connections);
        break;
    case MESSAGE_DISMISS:
        client_end(agent, (pid_t)order->dismiss.pid);
        break;
    case MESSAGE_MEASURE:
        measure(agent);
        break;
    case MESSAGE_SAMPLE:
    case MESSAGE_LOOK:
        meter_on_order(agent, order->type);
        break;
    case MESSAGE_TAKE_STACKS:
        stacks_take(agent);
        break;
    case MESSAGE_CONNECT:
        tunnels_connect(agent, order);
        break;
    case MESSAGE_STOP:
        on_stop(agent, order);
        break;
    case MESSAGE_MORE_LOG:
        agent_take(agent, INPUT_MORE_LOG, order);
        break;
    default:
        break;
    }
}

static void on_supervisor_gone(void *context, const char *reason)
{
    struct agent *agent = context;

    agent->link = NULL;
    agent_take(agent, INPUT_SUPERVISOR_LOST,
               &(struct message){MESSAGE_FAILED, .failed.text = reason ? reason : "it ended"});
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct agent *agent = context;
    int number = (int)signal->ssi_signo;
    bool is_looking = !agent->link && agent->state == AGENT_IDLE;
    bool by_slurm = signal->ssi_uid != getuid();
    const char *farewell = by_slurm ? SLURMS_SIGTERM : "sray's agent was ended with SIGTERM";

    if (is_looking && (number == SIGNAL_NO_CLUSTER || number == SIGTERM || number == SIGINT))
        exit(EXIT_SUCCESS);
    if (number == SIGTERM && by_slurm && sigterm_is_outlived(agent)) {
        link_send(agent->link, &(struct message){MESSAGE_SIGNALLED,
                                                 .signalled.had_client = clients_any_runs(agent)});
    } else if (number == SIGTERM) {
        agent_take(agent, INPUT_SIGTERM,
                   &(struct message){MESSAGE_FAILED,
                                     .failed = {farewell, .for_good = true, .by_slurm = by_slurm,
                                                .had_client = clients_any_runs(agent)}});
    }
}

/* The links to them have gone with the folder, which Ray may also have made again, open to all. */
static void remove_what_lost_folder_held(const struct agent *agent)
{
    const char *paths[] = {agent->spill, agent->packages,
                           folder_is_replaced(agent->folder, agent->folder_lock) ? agent->folder
                                                                                 : NULL};

    for (size_t i = 0; i < LENGTH(paths); i++) {
        if (paths[i])
            remove_or_complain(paths[i]);
    }
}

static void clean_up(struct agent *agent)
{
    if (agent->job_folder && disk_has_lost_folder(agent))
        remove_what_lost_folder_held(agent);
    if (agent->job_folder)
        folder_close_job(agent->job_folder);
    if (agent->folder) {
        close_fd(&agent->folder_lock);
        folder_remove_if_unused(agent->folder);
        cleanup_cancel(&agent->cleanup);
    }
    link_close(agent->link);
    agent->link = NULL;
    container_finish(&agent->container);
}

int agent_run(struct search *search, uint32_t job)
{
    static const struct link_handler handler = {on_order, on_supervisor_gone, NULL};
    static struct agent agent;

    agent = (struct agent){.job = job, .env = env_current(), .folder_lock = -1};
    job_variables_restore(&agent.env);
    agent.known_clients = record_new();
    agent.ended_clients = record_new();
    loop_catch_signals(on_signal, &agent);

    struct finding found = locate(search);
    if (!found.channel) {
        die("%s: cannot reach the head (%s); check the network between them", own_node_name(),
            found.problem ? found.problem : "nothing listens there");
    }
    if (channel_handshake(found.channel)->key)
        keys_share();
    agent.link = link_call(&found, &handler, &agent);
    agent.supervisor = (struct supervisor_address){copy(found.address), found.job};
    finding_clear(&found);
    link_send(agent.link, &(struct message){MESSAGE_HELLO,
                                            .hello = {link_id(agent.link), own_node_name(), job}});
    while (agent.state != AGENT_DONE)
        loop_step();
    clean_up(&agent);
    return EXIT_SUCCESS; /* what went wrong is the supervisor's to say */
}

int agent_main(int argc, char **argv)
{
    struct search search = {
        .step = STEP_ANY, .patience_ms = CALL_PATIENCE_MS, .persist_ms = REDIAL_MS};
    struct job_name cluster = {0}, own = {0};

    if (argc < 5)
        die_usage("_agent is for sray's own use");
    search.job = parse_job(argv[1], &cluster) ? cluster.id : 0; /* 0 outside Slurm */
    search.step = strtoll(argv[2], NULL, 10);
    strv_add_all(&search.addresses, argv + 4);

    if (search.job && !getenv(HANDOVER_KEYS))
        munge_require(own_node_name());
    keys_take_from_environment();

    int status = agent_run(&search, parse_job(argv[3], &own) ? own.id : 0);
    strv_clear(&search.addresses);
    return status;
}
