#include "server/supervisor.h"

#include <errno.h>
#include <string.h>

#include "ray/folder.h"
#include "ray/hook.h"
#include "server/announce.h"
#include "server/requeue.h"
#include "server/state.h"
#include "slurm/job.h"
#include "slurm/squeue.h"
#include "util/message.h"
#include "util/random.h"

enum {
    TOKEN_LENGTH = 52, /* 260 bits */
    MARK_LENGTH = 6
};

static void step(struct leader *leader, const struct event *event)
{
    struct server *server = (struct server *)leader;
    size_t known = server->core.node_count;

    json_decref(server->summary);
    server->summary = NULL;
    core_step(&server->core, event, &leader->actions);
    if (server->core.node_count > known) {
        server->members = reallocate(server->members, server->core.node_count, sizeof(void *));
        memset(server->members + known, 0, (server->core.node_count - known) * sizeof(void *));
    }
}

static int64_t deadline(const struct leader *leader)
{
    return core_deadline(&((const struct server *)leader)->core);
}

static void announce(struct server *server)
{
    announce_ready(status_summary(server));
    usage_note_line(server, "Ray is ready");
    if (!server->plan->command)
        announce_how_to_connect(status_summary(server));
    clients_compare_early_ones(server);
}

static void on_slurm_answer(void *leader, uint32_t job, const struct strv *nodes)
{
    leader_post(leader, (struct event){EVENT_SLURM_ANSWERED, .number = job, .names = nodes});
}

static void on_jobs_listed(void *leader, const struct listed_job *jobs, int64_t count)
{
    leader_post(leader, (struct event){EVENT_JOBS_LISTED, .number = count, .jobs = jobs});
}

static void list_jobs(struct server *server)
{
    squeue_list_jobs(server->core.config.pool_job_name, on_jobs_listed, server);
}

/* The default pool is shaped like the head's share, which is known from now on. */
static void open_cluster(struct server *server)
{
    pools_add_default(server);
    clients_open_proxy(server);
}

static void carry_out(struct leader *leader, struct action *action)
{
    struct server *server = (struct server *)leader;
    size_t id = action->id;

    /* clang-format off */
    switch (action->type) {
    case ACTION_SAY:            usage_note_line(server, action->text);                     break;
    case ACTION_ADD_NODE:       agents_add(server, id, (size_t)action->number);            break;
    case ACTION_ORDER:          orders_send(server->members[id], &action->message);        break;
    case ACTION_HANG_UP:        agents_hang_up(server->members[id]);                       break;
    case ACTION_STORE_LOG:      logs_store(server->members[id], &server->said);            break;
    case ACTION_COMPARE_CLIENT: clients_compare(server->members[id], &server->said);       break;
    case ACTION_NOTE_DEPARTURE: usage_remove_node(server->members[id], action->number);    break;
    case ACTION_TELL:           joins_tell(server->peers[id], &action->message);           break;
    case ACTION_FORGET:         joins_forget(server->peers[id]);                           break;
    case ACTION_ANSWER:         requests_answer(server, id, &action->message);             break;
    case ACTION_ALL_CALLED:     agent_steps_all_have_called();                             break;
    case ACTION_CHOOSE_NETWORK: network_choose(server);                                    break;
    case ACTION_PRINT_PLAN:     opening_print_plan(server);                                break;
    case ACTION_RUN_CHECK:      opening_run_check(server);                                 break;
    case ACTION_END_CHECK:      child_signal(&server->check, SIGTERM);                     break;
    case ACTION_OPEN_PROXY:     open_cluster(server);                                      break;
    case ACTION_RUN_COMMAND:    opening_run_command(server);                               break;
    case ACTION_ADOPT_ENV:      clients_adopt_env(server, action->number, id);             break;
    case ACTION_ANNOUNCE:       announce(server);                                          break;
    case ACTION_ADMIT_DRIVERS:  clients_admit_drivers(server);                             break;
    case ACTION_ADMIT_ALL:      gcs_proxy_open_to_all(&server->proxy);                     break;
    case ACTION_CLOSE_PROXY:    gcs_proxy_close(&server->proxy);                           break;
    case ACTION_ASK_SLURM:      squeue_ask_nodes(action->number, on_slurm_answer, leader); break;
    case ACTION_SAVE_STACKS:    stacks_save(server);                                       break;
    case ACTION_SAY_USAGE:      usage_say(server);                                         break;
    case ACTION_WRITE_REPORT:   usage_write_report(server);                                break;
    case ACTION_LIST_JOBS:      list_jobs(server);                                         break;
    case ACTION_DEFINE_POOL:    pools_define(server, id);                                  break;
    case ACTION_SUBMIT_JOB:     pools_submit(server, id, action->number);                  break;
    case ACTION_CANCEL_JOBS:    pools_cancel(server, action->text);                        break;
    case ACTION_REQUEUE:        requeue_ask_slurm(leader);                                 break;
    case ACTION_EXIT:           pools_remove_empty_output(server);                         break;
    default:                    break; /* leader.c's, or a joined job's */
    }
    /* clang-format on */
}

/* A caller's first message says what it is. */
static void on_first_message(void *server, struct channel *channel, const struct message *message)
{
    if (message->type == MESSAGE_HELLO)
        agents_on_call(server, channel, message);
    else if (message->type == MESSAGE_JOIN)
        joins_on_call(server, channel, message);
    else if (message->type == MESSAGE_RESUME)
        link_resume(channel, message);
    else if (message->type == MESSAGE_FORWARD)
        tunnels_on_call(server, channel, message);
    else if (message->type == MESSAGE_CONNECTED)
        tunnels_on_agent(channel, message);
    else
        requests_on_call(server, channel, message);
}

static void on_caller(void *leader, int fd)
{
    static const struct channel_handler handler = {on_first_message, channel_ignore_close};

    leader_greet(leader, fd, NULL, &handler);
}

static void make_secrets(struct server *server)
{
    const json_t *settings = server->plan->settings;

    server->folder = folder_new_path(setting(settings, OPTION_TMPDIR));
    server->token = allocate(TOKEN_LENGTH + 1);
    if (server->core.config.has_token && random_text(server->token, TOKEN_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    user_command_open_folder(&server->leader.command, server->folder, server->token);
}

/* Outside Slurm there may be no munge, and there is no other node: a Unix socket does. */
static struct strv listen_for_callers(struct server *server)
{
    struct strv addresses = {0};
    int fd;

    if (server->plan->extent == EXTENT_MACHINE) {
        server->control = format("%s/control", server->folder);
        if ((fd = socket_listen(server->control)) < 0)
            die("cannot listen on %s: %s", server->control, strerror(errno));
        strv_add(&addresses, server->control);
    } else {
        AUTO_STRV struct strv hosts = own_addresses();

        fd = port_block_take(server->ports, PORT_CONTROL);
        for (size_t i = 0; i < hosts.count; i++)
            strv_addf(&addresses, "%s:%d", hosts.items[i], server->ports->first + PORT_CONTROL);
    }
    channel_expect_callers(json_array_size(server->plan->nodes));
    listener_start(&server->listener, fd, on_caller, server);
    return addresses;
}

static bool can_attach(const json_t *settings)
{
    bool is_wanted = setting_switch(settings, OPTION_ATTACH, true);
    AUTO_FREE char *problem = is_wanted ? hook_problem() : NULL;

    if (problem)
        say("warning: ray.init() is not adapted to this cluster: %s", problem);
    return is_wanted && !problem;
}

/* No other job has it, not even one of this job's earlier runs. */
static char *choose_pool_job_name(const struct plan *plan)
{
    char mark[MARK_LENGTH + 1];

    if (random_text(mark, MARK_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    return format("ray-%u-%.*s", plan->job, MARK_LENGTH, mark);
}

static struct config config_for(const struct plan *plan)
{
    return (struct config){
        .name = plan->step == STEP_WHOLE_JOB ? format("%u", plan->job)
                                             : format("%u.%lld", plan->job, (long long)plan->step),
        .has_command = plan->command != NULL,
        .is_interactive = plan->is_interactive,
        .is_dry_run = plan->is_dry_run,
        .checks_network = setting_switch(plan->settings, OPTION_CHECK, false),
        .has_token = strcmp(setting(plan->settings, OPTION_AUTH), "token") == 0,
        .recovers = setting_switch(plan->settings, OPTION_RECOVER, false),
        .starts_at_once = plan->client_env || !plan->command,
        .wants_dashboard = setting_switch(plan->settings, OPTION_DASHBOARD, false),
        .shuns_dashboard = !setting_switch(plan->settings, OPTION_DASHBOARD, true),
        .time_left_ms = job_time_left_ms(plan->slurm_job),
        .scale_limit = setting_count(plan->settings, OPTION_SCALE_LIMIT, 0),
        .shrink_after_ms = setting_seconds(plan->settings, OPTION_SHRINK_AFTER) * 1000,
        .pool_job_name = choose_pool_job_name(plan),
        .pool_output = plan_pool_output(plan),
    };
}

void supervise(const struct plan *plan, struct port_block *ports)
{
    static const struct leader_core core = {step, deadline, carry_out};
    static struct server server;

    server = (struct server){.core.config = config_for(plan), .plan = plan, .ports = ports};
    requeue_configure(plan, &server.core.config);
    usage_start(&server);
    server.has_hook = can_attach(plan->settings);
    server.early_clients = list_new();
    leader_prepare(&server.leader, plan, &core);
    make_secrets(&server);
    joins_add_own(&server);

    struct rendezvous rendezvous = {plan->job, plan->step, listen_for_callers(&server)};
    agent_steps_start(&server.leader.steps, plan, plan->nodes, &rendezvous, agents_on_missing,
                      &server);
    strv_clear(&rendezvous.addresses);
    leader_run(&server.leader);
}
