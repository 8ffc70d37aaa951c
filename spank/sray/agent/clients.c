/* Finds the process behind a connection to the gate. */
#include <unistd.h>

#include "agent/state.h"
#include "ray/profile.h"
#include "system/procfs.h"
#include "system/tcp_table.h"

enum {
    KNOWN_CLIENTS_MAX = 1024
};

/* A client opens several connections, and redials while it waits, so it is described only once. */
static void describe(struct agent *agent, pid_t pid, json_t *answer)
{
    AUTO_FREE char *key = format("%d", pid), *error = NULL;

    if (!json_object_get(agent->known_clients, key)) {
        json_t *profile = profile_of_process(pid, &error);

        if (json_object_size(agent->known_clients) >= KNOWN_CLIENTS_MAX)
            json_object_clear(agent->known_clients);
        put_flag(agent->known_clients, key, profile && !profile_is_of_command(profile));
        put_number(answer, "pid", pid);
        put(answer, "profile", profile);
        put_text(answer, "error", error);
    }
    put_flag(answer, "driver", get_flag(agent->known_clients, key));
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
    if (pid)
        describe(agent, pid, answer);
    return answer;
}

/* After a failed start. The others redial, and each then gets a start in its own environment. */
void client_end(struct agent *agent, pid_t pid)
{
    AUTO_FREE char *key = format("%d", pid);
    const char *other;
    json_t *known;
    void *next;

    json_object_foreach_safe (agent->known_clients, next, other, known) {
        if (!json_is_null(known))
            json_object_del(agent->known_clients, other);
    }
    if (pid > 1 && kill(pid, SIGTERM) == 0)
        put(agent->known_clients, key, json_null());
}
