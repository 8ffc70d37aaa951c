/* What a supervisor and the leader of a joined job share: the loop around a core. Events step the
 * core at once, and its actions are carried out in order before the next event is read. */
#ifndef SRAY_SERVER_LEADER_H
#define SRAY_SERVER_LEADER_H

#include "core/events.h"
#include "proto/channel.h"
#include "server/agent_steps.h"
#include "server/user_command.h"

struct leader;

struct leader_core {
    void (*step)(struct leader *leader, const struct event *event);
    int64_t (*deadline)(const struct leader *leader);
    /* All actions but those on a running command; a SAY has been said. It may fill in the message.
     */
    void (*carry_out)(struct leader *leader, struct action *action);
};

struct leader {
    const struct plan *plan;
    const struct leader_core *core;
    struct actions actions;
    struct timer tick;
    struct user_command command;
    struct agent_steps steps;
};

/* Takes over the process's signals. */
void leader_prepare(struct leader *leader, const struct plan *plan, const struct leader_core *core);

/* Gives the event its time. It may be called from anywhere, an action included. */
void leader_post(struct leader *leader, struct event event);

/* Until the core says EXIT. */
_Noreturn void leader_run(struct leader *leader);

/* Opens a channel to a caller, and greets it. `forward` is NULL except in a joined job. */
void leader_greet(struct leader *leader, int fd, json_t *forward,
                  const struct channel_handler *handler);

/* A time option, as the core takes it. */
struct limit limit_from(const json_t *settings, enum option_id id);

#endif
