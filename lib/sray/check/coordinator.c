#include "check/coordinator.h"

#include <string.h>

#include "check/schedule.h"
#include "check/verdict.h"
#include "check/wire.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/record.h"

enum {
    GREETING = -1,        /* the step before the first */
    TIMEOUT_SECONDS = 60, /* longer than all of a probe's own time limits in one step */
};

struct feed {
    struct watch watch;
    struct inbox inbox;
    struct coordinator *coordinator;
};

struct coordinator {
    json_t *nodes, *links, *roster;
    struct feed *feeds;
    size_t feed_count, open_feeds;
    int step;
    json_t *awaited; /* from a node's name to its position */
    int seconds_left;
    struct timer second;
};

static json_t *node_at(const struct coordinator *coordinator, int position)
{
    return json_array_get(coordinator->nodes, (size_t)position);
}

static int target_of(const struct coordinator *coordinator, int position)
{
    return schedule_target((int)json_array_size(coordinator->nodes), coordinator->step, position);
}

static void copy_field(json_t *to, const json_t *from, const char *key)
{
    put(to, key, json_incref(json_object_get(from, key)));
}

static void take_greeting(struct coordinator *coordinator, int position, const json_t *greeting)
{
    json_t *node = node_at(coordinator, position);
    json_t *entry = json_array_get(coordinator->roster, (size_t)position);

    copy_field(node, greeting, "error");
    copy_field(node, greeting, "rdma_kind");
    copy_field(node, greeting, "rdma_ports");
    if (json_object_get(greeting, "error"))
        return;
    copy_field(entry, node, "address");
    copy_field(entry, greeting, "port");
    copy_field(entry, greeting, "key");
}

static void take_link(struct coordinator *coordinator, int position, json_t *measured)
{
    json_t *link = record_new(), *value;
    const char *key;

    put_text(link, "from", get_text(node_at(coordinator, position), "name"));
    put_text(link, "to", get_text(node_at(coordinator, target_of(coordinator, position)), "name"));
    json_object_foreach (measured, key, value) {
        if (strcmp(key, "name") != 0)
            put(link, key, json_incref(value));
    }
    list_add(coordinator->links, link);
}

static void take_answer(struct coordinator *coordinator, json_t *answer)
{
    const char *name = get_text(answer, "name");
    int64_t step = json_object_get(answer, "step") ? get_number(answer, "step") : GREETING;
    int position = (int)get_number(coordinator->awaited, name);

    if (step != coordinator->step || json_object_del(coordinator->awaited, name) < 0)
        return;
    if (step == GREETING)
        take_greeting(coordinator, position, answer);
    else
        take_link(coordinator, position, answer);
}

static void end_feed(struct feed *feed)
{
    feed->coordinator->open_feeds -= feed->watch.events != 0;
    watch_close(&feed->watch);
    buffer_clear(&feed->inbox.pending);
}

static void on_answers(void *context)
{
    struct feed *feed = context;
    json_auto_t *answers = list_new();
    json_t *answer;
    size_t i;

    if (!wire_read_lines(feed->watch.fd, &feed->inbox, answers))
        end_feed(feed);
    json_array_foreach (answers, i, answer)
        take_answer(feed->coordinator, answer);
}

/* One by one, so that a suspension counts as one. */
static void count_second(void *context)
{
    struct coordinator *coordinator = context;

    coordinator->seconds_left--;
    timer_start(&coordinator->second, 1000, count_second, coordinator);
}

static void broadcast(struct coordinator *coordinator, const char *key, json_t *value)
{
    json_auto_t *order = record_new();

    put(order, key, value);

    AUTO_FREE char *line = record_encode(order);
    append(&line, "\n");
    for (struct feed *feed = coordinator->feeds;
         feed < coordinator->feeds + coordinator->feed_count; feed++) {
        if (feed->watch.events && !(wire_limit(feed->watch.fd, TIMEOUT_SECONDS) &&
                                    wire_send(feed->watch.fd, line, strlen(line))))
            end_feed(feed);
    }
}

static bool owes_answer(const struct coordinator *coordinator, int position)
{
    if (coordinator->step == GREETING)
        return true;

    int target = target_of(coordinator, position);
    return target >= 0 && !json_object_get(node_at(coordinator, position), "error") &&
           json_object_get(json_array_get(coordinator->roster, (size_t)target), "key");
}

static void await_answers(struct coordinator *coordinator)
{
    const char *name;
    json_t *position;

    coordinator->awaited = record_new();
    coordinator->seconds_left = TIMEOUT_SECONDS;
    for (int i = 0; node_at(coordinator, i); i++) {
        if (owes_answer(coordinator, i))
            put_number(coordinator->awaited, get_text(node_at(coordinator, i), "name"), i);
    }
    timer_start(&coordinator->second, 1000, count_second, coordinator);
    while (json_object_size(coordinator->awaited) > 0 && coordinator->open_feeds &&
           coordinator->seconds_left > 0)
        loop_step();
    timer_stop(&coordinator->second);
    json_object_foreach (coordinator->awaited, name, position)
        put_text(node_at(coordinator, (int)json_integer_value(position)), "error",
                 "does not answer through Slurm");
    json_decref(coordinator->awaited);
}

json_t *conduct_check(json_t *nodes, const int *sockets, size_t count)
{
    AUTO_FREE struct feed *feeds = allocate(count * sizeof(*feeds));
    json_auto_t *roster = list_new();
    struct coordinator coordinator = {nodes, list_new(), roster,          feeds,
                                      count, count,      .step = GREETING};
    int steps = schedule_steps((int)json_array_size(nodes));

    for (size_t i = 0; i < json_array_size(nodes); i++)
        list_add(roster, record_new());
    for (size_t i = 0; i < count; i++) {
        feeds[i].coordinator = &coordinator;
        watch_start(&feeds[i].watch, sockets[i], EPOLLIN, on_answers, &feeds[i]);
    }
    await_answers(&coordinator);
    broadcast(&coordinator, "roster", json_incref(roster));
    for (coordinator.step = 0; coordinator.step < steps && coordinator.open_feeds;
         coordinator.step++) {
        if (coordinator.step % 2 == 0 && steps > 1)
            say("checking the network: round %d of %d", coordinator.step / 2 + 1, steps / 2);
        broadcast(&coordinator, "step", json_integer(coordinator.step));
        await_answers(&coordinator);
    }
    for (size_t i = 0; i < count; i++)
        end_feed(&feeds[i]);

    json_t *result = record_new();
    put_flag(result, "passed",
             verdict_decide(nodes, coordinator.links) && coordinator.step == steps);
    put(result, "nodes", json_incref(nodes));
    put(result, "links", coordinator.links);
    return result;
}
