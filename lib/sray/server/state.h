/* The server around the supervisor's core. Its files turn sockets, signals and children into the
 * events of core/events.h, and carry out the actions. They hold what the core need not know. */
#ifndef SRAY_SERVER_STATE_H
#define SRAY_SERVER_STATE_H

#include "core/core.h"
#include "proto/link.h"
#include "proto/ports.h"
#include "server/gcs_proxy.h"
#include "server/leader.h"
#include "usage/history.h"
#include "util/background.h"

/* Beside a node of the core. */
struct member {
    struct server *server;
    const struct node *node;
    struct link *link;
    json_t *share;  /* slurm/job.h */
    char *hardware; /* its report, encoded, since as a record it is ten times as large */
    int64_t allocated_cpus, allocated_gpus, spilled;
    char *spill, *reached_from, *interface, *address;
    struct strv addresses, variables;
    size_t place;          /* in each choice of network */
    json_t *arrivals;      /* at the GCS proxy, for its next IDENTIFY; or NULL */
    json_t *view, *stacks; /* its last answers, or NULL */
    struct stay stay;
    int64_t settling_ms, settled_at; /* until Ray's start there is over */
};

/* Beside an allocation of the core. */
struct peer {
    struct server *server;
    size_t id;
    struct link *link;      /* a joined job's, while it is there */
    struct message request; /* its JOIN; the cluster's own is made up */
};

struct server {
    struct leader leader; /* first, so that it stands for the whole */
    struct core core;
    const struct plan *plan;
    struct member **members; /* by the core's ids; NULL once forgotten */
    struct peer **peers;
    LIST_HEAD(, caller) callers;
    size_t callers_so_far;

    struct port_block *ports;
    char *folder, *token, *control;
    bool has_hook;
    struct listener listener;
    struct gcs_proxy proxy;
    struct child check;
    struct background log_writer;
    json_t *networks; /* those still to try; the first is in use */

    struct message said;     /* the last CLIENT or LOG */
    struct message prepared; /* the head's */
    char *session;           /* Ray's */
    json_t *client_env;      /* that Ray starts with */
    char *hosts;             /* as they were then */
    json_t *early_clients;   /* the client envs of those that came while Ray was starting */
    json_t *definitions[POOLS_MAX], *new_definition; /* slurm/pool_job.h */
    json_t *summary;                                 /* since the last event; or NULL */

    struct history *history;
    time_t started;
    char *report_path; /* or NULL */
    struct background report_writer;
    json_t *work; /* the head's last answer, or NULL */
};

#define for_each_member(member, server)                                                            \
    for (size_t each = 0; each < (server)->core.node_count; each++)                                \
        if (((member) = (server)->members[each]))

static inline struct member *head_member(const struct server *server)
{
    return server->members[0];
}

static inline const struct message *request_of(const struct member *member)
{
    return &member->server->peers[member->node->allocation->id]->request;
}

/* As Ray's side names it, to be freed. */
static inline char *member_key(const struct member *member)
{
    return format("%u/%s", member->node->job, member->node->name);
}

static inline void member_post(const struct member *member, const struct message *said)
{
    leader_post(&member->server->leader,
                (struct event){EVENT_AGENT_SAID, .id = member->node->id, .message = said});
}

/* status.c: the status record. The summary has no nodes, and is valid until the next event. */
enum detail {
    DETAIL_NONE,
    DETAIL_HOSTS, /* what a command's variables and hostfile need of each node */
    DETAIL_ALL
};
json_t *status_summary(struct server *server) NEVER_NULL;
json_t *status_record(const struct server *server, enum detail detail) NEVER_NULL;
json_t *status_of_member(const struct member *member) NEVER_NULL;

/* view.c: what `sray top` shows. */
json_t *view_record(struct server *server) NEVER_NULL;

/* stacks.c: with no names, those of all the nodes. */
json_t *stacks_of_nodes(const struct server *server, const struct strv *names) NEVER_NULL;
void stacks_save(struct server *server);

/* usage.c: the history and the report. The first dies if the report's path is wrong. */
void usage_start(struct server *server);
void usage_add_node(struct member *member, const struct message *surveyed);
void usage_remove_node(struct member *member, bool is_lost);
void usage_on_message(struct member *member, const struct message *message);
void usage_note_line(struct server *server, const char *line);
json_t *usage_report(const struct server *server) NEVER_NULL;
void usage_say(const struct server *server);
void usage_write_report(struct server *server);

/* pool_status.c */
json_t *pool_status_list(const struct server *server) NEVER_NULL;

/* pools.c: a SCALE is completed before the core sees it. `ids` may be NULL, for all the jobs. */
void pools_complete_request(struct server *server, struct message *request);
void pools_define(struct server *server, size_t id);
void pools_add_default(struct server *server);
json_t *pools_for_ray(const struct server *server) NEVER_NULL;
void pools_submit(struct server *server, size_t id, int64_t left_ms);
void pools_cancel(struct server *server, const char *ids);
void pools_remove_empty_output(const struct server *server);

/* network.c */
void network_choose(struct server *server);
bool network_admit(struct member *member); /* or it reports the node's failure */

/* logs.c */
char *logs_folder_of(const struct member *member) NEVER_NULL;
char *logs_describe_failure(const char *folder, int error) NEVER_NULL;
void logs_store(struct member *member, const struct message *message);

/* requests.c: sray's subcommands. */
void requests_on_call(struct server *server, struct channel *channel,
                      const struct message *request);
json_t *requests_client_env(const struct server *server, size_t id);
void requests_answer(struct server *server, size_t id, struct message *answer);

/* tunnels.c: a FORWARD, and the agent's CONNECTED or NO_SERVER. */
void tunnels_on_call(struct server *server, struct channel *channel, const struct message *request);
void tunnels_on_agent(struct channel *channel, const struct message *call);
void tunnels_on_no_server(const struct message *report);

/* clients.c: who comes to the GCS proxy, and the environment that Ray starts with. */
void clients_open_proxy(struct server *server);
void clients_admit_drivers(struct server *server);
void clients_adopt_env(struct server *server, enum env_source source, size_t id);
void clients_compare(struct member *member, const struct message *client);
void clients_compare_early_ones(struct server *server);

/* orders.c: adds to an order what the core does not hold, and sends it. */
void orders_send(struct member *member, struct message *order);

/* agents.c */
void agents_add(struct server *server, size_t id, size_t place);
void agents_on_call(struct server *server, struct channel *channel, const struct message *hello);
void agents_on_missing(void *server, uint32_t job, const char *name, const char *why);
void agents_hang_up(struct member *member);
void agents_forget(struct member *member);

/* joins.c: the allocations. */
void joins_add_own(struct server *server);
void joins_on_call(struct server *server, struct channel *channel, const struct message *join);
void joins_tell(struct peer *peer, struct message *message);
void joins_forget(struct peer *peer);

/* opening.c: what follows once the cluster has its network. */
void opening_print_plan(struct server *server);
void opening_run_check(struct server *server);
void opening_run_command(struct server *server);

#endif
