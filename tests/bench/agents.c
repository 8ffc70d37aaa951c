/* agents COUNT ADDRESS: that many agents in one process, which report at once and start nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hardware/hardware.h"
#include "proto/channel.h"
#include "util/env.h"
#include "util/message.h"
#include "util/process.h"
#include "util/socket.h"

#define VIEW                                                                                       \
    "{\"cpus_used\": 60.5, \"memory_used\": 123456789012, \"spilled\": 0, \"running\": ["          \
    "{\"kind\": \"task\", \"name\": \"simulate\", \"count\": 60, \"cpus\": 59.5, \"memory\": "     \
    "12345678901}, "                                                                               \
    "{\"kind\": \"actor\", \"name\": \"Trainer\", \"count\": 4, \"cpus\": 1.0, \"memory\": "       \
    "1234567890}]}"

struct agent {
    char name[16];
    int64_t received;
};

static int remaining;
static json_t *hardware, *view;
static struct strv variables;

static void answer(struct channel *channel, const struct message *order, const struct agent *agent)
{
    static int64_t links;
    struct message answer = {0};

    switch (order->type) {
    case MESSAGE_GREETING:
        answer = (struct message){MESSAGE_HELLO, .hello = {++links, agent->name, 1}};
        break;
    case MESSAGE_SURVEY:
        answer = (struct message){MESSAGE_SURVEYED,
                                  .surveyed = {.cpus = 1, .spill = "/tmp", .hardware = hardware}};
        answer.surveyed.memory = get_number(order->survey.share, "memory");
        break;
    case MESSAGE_PROBE:
        answer = (struct message){MESSAGE_PROBED, .probed.variables = variables};
        break;
    case MESSAGE_PREPARE:
        answer = (struct message){MESSAGE_PREPARED,
                                  .prepared = {"2.58.0", "3.11.2", "python", .has_tokens = true}};
        break;
    case MESSAGE_START:
        answer.type = MESSAGE_STARTED;
        break;
    case MESSAGE_START_SERVICES:
        answer.type = MESSAGE_SERVICES_STARTED;
        break;
    case MESSAGE_ASK:
        answer = (struct message){MESSAGE_ACTIVITY, .activity.serial = order->ask.serial};
        break;
    case MESSAGE_SAMPLE:
        answer = (struct message){MESSAGE_SAMPLED, .sampled = {.cpu_ms = 1000, .memory = 1 << 30}};
        break;
    case MESSAGE_LOOK:
        answer = (struct message){MESSAGE_LOOKED, .looked.view = view};
        break;
    case MESSAGE_ASK_WORK:
        answer = (struct message){MESSAGE_WORK, .work.view = view};
        break;
    default:
        return;
    }
    json_auto_t *record = message_to_record(&answer);
    put_number(record, "received", agent->received);
    channel_send_record(channel, record);
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    (void)channel;
    die("%s: %s", ((struct agent *)context)->name, reason ? reason : "the supervisor hung up");
}

static void on_order(void *context, struct channel *channel, const struct message *order)
{
    struct agent *agent = context;

    agent->received += order->type != MESSAGE_GREETING;
    answer(channel, order, agent);
    if (order->type == MESSAGE_STOP) {
        channel_close(channel);
        free(agent);
        remaining--;
    }
}

int main(int argc, char **argv)
{
    static const struct channel_handler handler = {on_order, on_close};
    AUTO_STRV struct strv env = env_current();

    if (argc != 3)
        die_usage("usage: agents COUNT ADDRESS");
    record_setup();
    process_raise_descriptor_limit();

    const struct hardware *surveyed = hardware_survey(&(struct share){.env = &env});
    hardware = hardware_report(surveyed);
    view = record_decode(VIEW, strlen(VIEW));
    variables = hardware_network_defaults(surveyed, "eth0", &env);
    for (long count = strtol(argv[1], NULL, 10); remaining < count;) {
        int fd = socket_connect(argv[2], NULL);

        if (fd < 0)
            die("cannot call %s", argv[2]);

        struct agent *agent = allocate(sizeof(*agent));
        (void)snprintf(agent->name, sizeof(agent->name), "s%d", ++remaining); /* it fits */
        channel_open(fd, ROLE_CALLER, 1, &handler, agent);
    }
    while (remaining > 0)
        loop_step();
    return EXIT_SUCCESS;
}
