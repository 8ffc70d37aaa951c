/* Finds the processes behind connections to the GCS proxy. */
#include <unistd.h>

#include "agent/state.h"
#include "ray/client_env.h"
#include "util/env.h"
#include "util/procfs.h"
#include "util/tcp_table.h"

enum {
    KNOWN_CLIENTS_MAX = 1024
};

/* A client opens several connections, and redials while it waits, so it is described only once. */
static void describe(struct agent *agent, pid_t pid, json_t *answer)
{
    AUTO_FREE char *key = format("%d", pid), *error = NULL;

    if (!json_object_get(agent->known_clients, key) && !get_flag(agent->ended_clients, key)) {
        json_t *client_env = client_env_of_process(pid, &error);

        /* A site's prolog may give each step of a node its TMPDIR. */
        if (text_is(client_env, "tmpdir", getenv_or("TMPDIR", "")))
            (void)json_object_del(client_env, "tmpdir"); /* absent if both are empty */
        if (get_flag(client_env, "lost_hook") && !client_env_is_of_command(client_env)) {
            agent_report(agent, MESSAGE_WARNING,
                         "the script or the image has replaced PYTHONPATH, so tasks do not get "
                         "what a program sets in os.environ; see \"Keeping the hook\" in sray(7)");
        }
        if (json_object_size(agent->known_clients) >= KNOWN_CLIENTS_MAX)
            json_object_clear(agent->known_clients);
        put_flag(agent->known_clients, key, client_env && !client_env_is_of_command(client_env));
        put_number(answer, "pid", pid);
        put(answer, "profile", client_env);
        put_text(answer, "error", error);
    }
    put_flag(answer, "driver", get_flag(agent->known_clients, key));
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

    json_t *answer = message_new(MESSAGE_CLIENT);
    pid_t pid = socket->uid == getuid() ? procfs_socket_holder(socket->inode) : 0;
    put_number(answer, "id", get_number(inquiry->connections, ends));
    put_flag(answer, "foreign", socket->uid != getuid());
    if (pid)
        describe(inquiry->agent, pid, answer);
    channel_send(inquiry->agent->channel, answer);
}

void clients_identify(struct agent *agent, const json_t *order)
{
    struct inquiry inquiry = {agent, json_object_get(order, "connections")};

    tcp_visit_sockets(answer_if_asked, &inquiry);
    channel_send(agent->channel, message_new(MESSAGE_IDENTIFIED));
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
