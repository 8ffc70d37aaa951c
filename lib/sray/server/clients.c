/* The connections to the GCS proxy, and the environment that Ray starts with. */
#include <stdlib.h>

#include "ray/client_env.h"
#include "ray/mismatch.h"
#include "ray/variables.h"
#include "server/state.h"

static struct member *member_at(const struct server *server, const char *address)
{
    AUTO_FREE char *ip = address_host(address);
    struct member *member;

    for_each_member (member, server) {
        if (member->link && node_is_alive(member->node) &&
            (strv_contains(&member->addresses, ip) ||
             (member == head_member(server) && starts_with(ip, "127."))))
            return member;
    }
    return NULL;
}

static void on_outsider(void *leader)
{
    leader_post(leader, (struct event){.type = EVENT_OUTSIDER_ARRIVED});
}

static void on_arrival(void *context, int64_t id, const char *from, const char *to)
{
    struct server *server = context;
    struct member *member = member_at(server, from);
    AUTO_FREE char *ends = format(CONNECTION_ENDS, from, to);

    if (!member) {
        on_outsider(server);
        return;
    }
    if (!member->arrivals)
        member->arrivals = record_new();
    put_number(member->arrivals, ends, id);
    leader_post(&server->leader, (struct event){EVENT_CLIENT_ARRIVED, .id = member->node->id});
}

static void on_departure(void *server, const char *from, const char *to)
{
    const struct member *member = member_at(server, from);
    AUTO_FREE char *ends = format(CONNECTION_ENDS, from, to);

    if (member)
        (void)json_object_del(member->arrivals, ends); /* absent if its agent has been asked */
}

void clients_open_proxy(struct server *server)
{
    static const struct gcs_proxy_handler handler = {on_arrival, on_departure, on_outsider};

    port_block_release(server->ports, PORT_FIRST_FREE);
    gcs_proxy_listen(&server->proxy, port_block_take(server->ports, PORT_PROXY), &handler, server);
}

void clients_admit_drivers(struct server *server)
{
    AUTO_FREE char *gcs =
        format("%s:%d", head_member(server)->address, server->ports->first + PORT_GCS);

    gcs_proxy_open_to_drivers(&server->proxy, gcs);
}

static json_t *env_of_command(const struct server *server)
{
    pid_t pid = server->leader.command.child.pid;
    json_t *client_env = pid ? client_env_reached(pid) : NULL;

    return client_env ? client_env : client_env_own("the job");
}

static json_t *env_of(const struct server *server, enum env_source source, size_t id)
{
    const struct message *join = source == ENV_OF_ALLOCATION ? &server->peers[id]->request : NULL;

    if (source == ENV_OF_OPTIONS && !server->plan->client_env)
        return client_env_own("srun");
    if (source == ENV_OF_OPTIONS)
        return json_incref(server->plan->client_env);
    if (source == ENV_OF_CLIENT)
        return json_incref(server->said.client.client_env);
    if (join)
        return json_incref(join->join.client_env ? join->join.client_env : join->join.start);
    if (source == ENV_OF_REQUEST && requests_client_env(server, id))
        return json_incref(requests_client_env(server, id));
    return env_of_command(server);
}

void clients_adopt_env(struct server *server, enum env_source source, size_t id)
{
    json_decref(server->client_env);
    server->client_env = env_of(server, source, id);

    json_auto_t *status = status_record(server, DETAIL_HOSTS);
    free(server->hosts);
    server->hosts = cluster_hosts(status);
    json_array_clear(server->early_clients);
}

static void warn(const struct member *member, const char *text)
{
    if (text)
        member_post(member, &(struct message){MESSAGE_WARNING, .warning.text = text});
}

static void compare(const struct member *member, const json_t *client_env)
{
    const struct server *server = member->server;
    AUTO_FREE char *mismatch =
        mismatch_describe(client_env, server->prepared.prepared.executable,
                          &server->prepared.prepared.env, get_flag(server->client_env, "fixed"));

    warn(member, mismatch);
}

void clients_compare(struct member *member, const struct message *client)
{
    struct server *server = member->server;
    json_t *client_env = client->client.client_env;

    if (client_env && core_is_serving(&server->core))
        compare(member, client_env);
    else if (client_env)
        list_add(server->early_clients, json_incref(client_env));
    else if (!json_object_get(server->client_env, "launcher"))
        warn(member, client->client.error);
}

void clients_compare_early_ones(struct server *server)
{
    const json_t *client_env;
    size_t i;

    json_array_foreach (server->early_clients, i, client_env)
        compare(head_member(server), client_env);
    json_array_clear(server->early_clients);
}
