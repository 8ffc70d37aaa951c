/* Finds the process behind a connection to the gate. */
#include <unistd.h>

#include "agent/state.h"
#include "ray/profile.h"
#include "system/procfs.h"
#include "system/tcp_table.h"

enum {
    KNOWN_CLIENTS_MAX = 1024
};

/* A client opens several connections, and redials while it waits. */
static bool is_news(struct agent *agent, pid_t pid)
{
    AUTO_FREE char *key = format("%d", pid);

    if (get_flag(agent->known_clients, key))
        return false;
    if (json_object_size(agent->known_clients) >= KNOWN_CLIENTS_MAX)
        json_object_clear(agent->known_clients);
    put_flag(agent->known_clients, key, true);
    return true;
}

json_t *client_identify(struct agent *agent, const json_t *order)
{
    json_t *answer = message_new(MESSAGE_CLIENT);
    struct socket_owner owner;

    put_number(answer, "id", get_number(order, "id"));
    if (!tcp_find_connection(get_text(order, "from"), get_text(order, "to"), &owner))
        return answer;
    put_flag(answer, "foreign", owner.uid != getuid());

    pid_t pid = owner.uid == getuid() ? procfs_socket_holder(owner.inode) : 0;
    if (pid && is_news(agent, pid)) {
        AUTO_FREE char *error = NULL;

        put_number(answer, "pid", pid);
        put(answer, "profile", profile_of_process(pid, &error));
        put_text(answer, "error", error);
    }
    return answer;
}
