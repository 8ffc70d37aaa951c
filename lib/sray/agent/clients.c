/* Finds the processes behind connections to the GCS proxy. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/state.h"
#include "ray/client_env.h"
#include "util/env.h"
#include "util/files.h"
#include "util/procfs.h"
#include "util/tcp_table.h"

enum {
    KNOWN_CLIENTS_MAX = 1024
};

/* A client opens several connections, and redials while it waits, so it is described only once. */
static void send_description(struct agent *agent, pid_t pid, struct message *answer)
{
    AUTO_FREE char *key = format("%d", pid), *error = NULL;
    bool is_news =
        pid && !json_object_get(agent->known_clients, key) && !get_flag(agent->ended_clients, key);
    json_auto_t *client_env = is_news ? client_env_of_process(pid, &error) : NULL;

    /* A site's prolog may give each step of a node its TMPDIR. */
    if (text_is(client_env, "tmpdir", getenv_or("TMPDIR", "")))
        (void)json_object_del(client_env, "tmpdir"); /* absent if both are empty */
    if (get_flag(client_env, "lost_hook") && !client_env_is_of_command(client_env)) {
        agent_report(agent, MESSAGE_WARNING,
                     "the script or the image has replaced PYTHONPATH, so tasks do not get "
                     "what a program sets in os.environ; see \"Keeping the hook\" in sray(7)");
    }
    if (is_news && json_object_size(agent->known_clients) >= KNOWN_CLIENTS_MAX)
        json_object_clear(agent->known_clients);
    if (is_news)
        put_flag(agent->known_clients, key, client_env && !client_env_is_of_command(client_env));

    answer->client.pid = is_news ? pid : 0;
    answer->client.is_driver = get_flag(agent->known_clients, key);
    answer->client.client_env = client_env;
    answer->client.error = error;
    answer->client.step = get_text_or(json_object_get(client_env, "task"), "step", NULL);
    answer->client.rank = get_text_or(json_object_get(client_env, "task"), "rank", NULL);
    link_send(agent->link, answer);
}

struct inquiry {
    struct agent *agent;
    const json_t *connections;
};

static void answer_if_asked(const struct tcp_socket *socket, void *context)
{
    const struct inquiry *inquiry = context;
    AUTO_FREE char *ends = format(CONNECTION_ENDS, socket->local, socket->peer);

    if (!json_object_get(inquiry->connections, ends))
        return;

    bool is_foreign = socket->uid != getuid();
    send_description(
        inquiry->agent, is_foreign ? 0 : procfs_socket_holder(socket->inode),
        &(struct message){MESSAGE_CLIENT,
                          .client = {get_number(inquiry->connections, ends), is_foreign}});
}

void clients_identify(struct agent *agent, const json_t *connections)
{
    if (json_object_size(connections) > 0)
        tcp_visit_sockets(answer_if_asked, &(struct inquiry){agent, connections});
    link_send(agent->link, &(struct message){.type = MESSAGE_IDENTIFIED});
}

/* Slurm signals such a one itself. A batch script can inherit a step's id, but its task is sray. */
static bool is_in_users_step(const struct strv *env)
{
    const char *task = env_get(env, "SLURM_TASK_PID");
    AUTO_FREE char *program = format("/proc/%s/exe", task ? task : "self");

    return env_get(env, "SLURM_STEP_ID") && !is_same_file(program, "/proc/self/exe");
}

bool clients_any_runs(const struct agent *agent)
{
    const char *pid;
    json_t *is_driver;

    json_object_foreach (agent->known_clients, pid, is_driver) {
        AUTO_STRV struct strv env = procfs_strings((pid_t)strtol(pid, NULL, 10), "environ");

        if (env.count > 0 && !is_in_users_step(&env))
            return true;
    }
    return false;
}

/* After a failed start. The others redial, and each then gets a start in its own environment. */
void client_end(struct agent *agent, pid_t pid)
{
    AUTO_FREE char *key = format("%d", pid);

    json_object_clear(agent->known_clients);
    if (json_object_size(agent->ended_clients) >= KNOWN_CLIENTS_MAX)
        json_object_clear(agent->ended_clients);
    if (pid > 1 && kill(pid, SIGTERM) == 0)
        put_flag(agent->ended_clients, key, true);
}
