/* Asking the head what waits for resources, and what the nodes that may leave are doing. */
#include <stdlib.h>
#include <string.h>

#include "core/parts.h"
#include "util/parse.h"

enum {
    ASK_EVERY_MS = 1000,
    PAUSE_PER_COST = 20, /* so that a large cluster's head spends 5% of a CPU on it */
    LONGEST_PAUSE_MS = 30000,
    PATIENCE_MS = 20000,
};

void load_want_soon(struct core *core)
{
    if (!core->load.deadline)
        core->load.next_at = core->time.now;
}

/* Numbers with a space between them, and nothing else. */
static bool read_numbers(const char *text, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((i > 0 && *text++ != ' ') || !take_digits(&text, &numbers[i]))
            return false;
    }
    return !*text;
}

static void take_demands(struct load *load, const struct strv *rows)
{
    load->demands = reallocate(load->demands, rows->count + 1, sizeof(*load->demands));
    load->demand_count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        int64_t n[7];

        if (read_numbers(rows->items[i], n, LENGTH(n)))
            load->demands[load->demand_count++] =
                (struct demand){n[0], {n[1], n[2], n[3]}, n[4], n[5], n[6] != 0};
    }
}

static void take_uses(struct core *core, const struct strv *rows, int64_t serial)
{
    for (size_t i = 0; i < rows->count; i++) {
        AUTO_FREE char *key = copy_part(rows->items[i], strcspn(rows->items[i], " "));
        const char *rest = rows->items[i] + strlen(key);
        struct node *node = node_of_key(core, key);
        int64_t n[6];

        if (node && *rest && read_numbers(rest + 1, n, LENGTH(n))) {
            node->use = (struct node_use){n[0], n[1], n[2], n[3], n[4], n[5]};
            node->use_serial = serial;
        }
    }
}

static void ask_again_later(struct core *core, int64_t cost_ms)
{
    int64_t pause =
        cost_ms > LONGEST_PAUSE_MS / PAUSE_PER_COST ? LONGEST_PAUSE_MS : cost_ms * PAUSE_PER_COST;

    core->load.deadline = 0;
    core->load.next_at = core->time.now + (pause > ASK_EVERY_MS ? pause : ASK_EVERY_MS);
    core->load.answered = core->load.serial;
    core->load.taken_at = core->load.asked_at;
    core->scaling.plan_at = core->time.now;
}

void load_on_answer(struct core *core, const struct message *message)
{
    if (message->load.serial != core->load.serial || !core->load.deadline)
        return;
    take_demands(&core->load, &message->load.demands);
    take_uses(core, &message->load.nodes, message->load.serial);
    ask_again_later(core, message->load.cost_ms);
    if (message->load.error)
        node_warn(core, head_of(core), message->load.error);
}

static bool is_needed(const struct core *core)
{
    const struct node *node;

    for_each_node (node, core) {
        if (node->drain && node_is_alive(node))
            return true;
    }
    return core->scaling.pool_count > 0;
}

void load_advance(struct core *core)
{
    struct load *load = &core->load;

    if (is_due(&core->time, load->deadline)) { /* monitor.c deals with a head that is silent */
        load->demand_count = 0;
        ask_again_later(core, 0);
    }
    if (!is_due(&core->time, load->next_at))
        return;
    load->next_at = 0;
    if (core->is_ending || !is_needed(core))
        return;
    if (!core_is_serving(core) || head_of(core)->state != NODE_RUNNING) {
        load->next_at = core->time.now + ASK_EVERY_MS;
        return;
    }
    node_order(core, head_of(core), MESSAGE_ASK_LOAD)->ask_load.serial = ++load->serial;
    load->asked_at = core->time.now;
    load->deadline = core->time.now + PATIENCE_MS;
}
