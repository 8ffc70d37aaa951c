#include "agent/agent.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/state.h"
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
    channel_send(agent->channel, message_with_text(type, "%s", text));
}

static void forgo_local_copy_of_logs(const struct agent *agent)
{
    AUTO_FREE char *link = format("%s/" FOLDER_KEEP_LOGS, agent->job_folder);

    (void)unlink(link); /* absent if Ray never started */
}

static void send_next_log(struct agent *agent)
{
    json_t *piece = agent->channel ? upload_next(agent) : NULL;

    if (piece) {
        channel_send(agent->channel, piece);
        return;
    }
    if (agent->channel)
        forgo_local_copy_of_logs(agent);
    agent->is_done = true;
}

static void on_ended(void *context)
{
    struct agent *agent = context;

    agent->is_done = !agent->sends_logs;
    if (agent->sends_logs) {
        upload_start(agent);
        send_next_log(agent);
    }
}

static void leave(struct agent *agent, int64_t grace_ms)
{
    agent->is_leaving = true;
    daemons_halt(agent, grace_ms, on_ended);
}

static void on_stop(struct agent *agent, const json_t *order)
{
    int64_t kills = oom_kill_count();

    if (kills > 0) {
        agent_report(agent, MESSAGE_WARNING,
                     "the job ran out of memory here, and the kernel killed %s; raise --mem",
                     kills == 1 ? "a process" : "some processes");
    }
    agent->sends_logs = agent->job_folder && get_flag(order, "logs");
    if (agent->job_folder && !agent->sends_logs)
        forgo_local_copy_of_logs(agent);
    leave(agent, get_flag(order, "graceful") ? LEAVING_GRACE_MS : ENDING_GRACE_MS);
}

static void on_halted(void *context)
{
    struct agent *agent = context;

    channel_send(agent->channel, message_new(MESSAGE_HALTED));
}

static json_t *measure(const struct agent *agent)
{
    json_t *answer = message_new(MESSAGE_MEASURED);

    put_number(answer, "spilled", agent->spill ? tree_size(agent->spill) : 0);
    return answer;
}

static void on_order(void *context, struct channel *channel, json_t *order)
{
    struct agent *agent = context;
    enum message_type type = message_type(order);

    if (agent->is_leaving && type != MESSAGE_MORE_LOG)
        return;
    switch (type) {
    case MESSAGE_SURVEY:
        survey_node(agent, order);
        break;
    case MESSAGE_PROVE:
        survey_prove_network(agent, order);
        break;
    case MESSAGE_PREPARE:
        daemons_prepare(agent, order);
        break;
    case MESSAGE_START:
    case MESSAGE_SETTLE:
    case MESSAGE_ASK:
        daemons_order(agent, order);
        break;
    case MESSAGE_HALT:
        daemons_halt(agent, ENDING_GRACE_MS, on_halted);
        break;
    case MESSAGE_IDENTIFY:
        clients_identify(agent, order);
        break;
    case MESSAGE_DISMISS:
        client_end(agent, (pid_t)get_number(order, "pid"));
        break;
    case MESSAGE_MEASURE:
        channel_send(channel, measure(agent));
        break;
    case MESSAGE_STOP:
        on_stop(agent, order);
        break;
    case MESSAGE_MORE_LOG:
        send_next_log(agent);
        break;
    default:
        break;
    }
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct agent *agent = context;

    (void)channel;
    agent->channel = NULL;
    agent->sends_logs = false;
    if (!agent->is_leaving)
        say("%s: lost the supervisor (%s)", own_node_name(), reason ? reason : "it ended");
    leave(agent, ENDING_GRACE_MS);
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    struct agent *agent = context;
    int number = (int)signal->ssi_signo;
    bool is_looking = !agent->channel && !agent->is_leaving;

    if (is_looking && (number == SIGNAL_NO_CLUSTER || number == SIGTERM || number == SIGINT))
        exit(EXIT_SUCCESS);
    if (number != SIGTERM || agent->is_leaving)
        return;

    bool by_slurm = signal->ssi_uid != getuid();
    json_t *farewell = message_with_text(MESSAGE_FAILED, "%s",
                                         by_slurm ? "Slurm ended Ray with SIGTERM"
                                                  : "sray's agent was ended with SIGTERM");
    put_flag(farewell, "leaving", true);
    put_flag(farewell, "by_slurm", by_slurm);
    channel_send(agent->channel, farewell);
    leave(agent, ENDING_GRACE_MS);
}

static void clean_up(struct agent *agent)
{
    if (agent->job_folder)
        folder_settle_job(agent->job_folder);
    if (agent->folder) {
        close_fd(&agent->folder_lock);
        folder_remove_if_unused(agent->folder);
        cleanup_cancel(&agent->cleanup);
    }
    channel_close(agent->channel);
}

int agent_run(struct search *search, uint32_t job)
{
    static const struct channel_handler handler = {on_order, on_close};
    static struct agent agent;

    agent = (struct agent){.job = job, .env = env_current(), .folder_lock = -1, .upload.fd = -1};
    job_variables_restore(&agent.env);
    agent.known_clients = record_new();
    agent.ended_clients = record_new();
    loop_catch_signals(on_signal, &agent);

    AUTO_FREE char *problem = job ? munge_problem() : NULL;
    if (problem)
        die("%s: %s; ask your admin to start munged", own_node_name(), problem);

    struct finding found = locate(search);
    if (!found.channel) {
        die("%s: cannot reach the head (%s); check the network between them", own_node_name(),
            found.problem ? found.problem : "nothing listens there");
    }
    agent.channel = found.channel;
    channel_set_handler(agent.channel, &handler, &agent);
    finding_clear(&found);

    json_t *hello = message_new(MESSAGE_HELLO);
    put_text(hello, "node", own_node_name());
    put_number(hello, "job", job);
    channel_send(agent.channel, hello);

    while (!agent.is_done)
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

    int status = agent_run(&search, parse_job(argv[3], &own) ? own.id : 0);
    strv_clear(&search.addresses);
    return status;
}
