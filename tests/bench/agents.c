/* agents COUNT ADDRESS: that many agents in one process, which report at once and start nothing. */
#include <stdlib.h>

#include "hardware/hardware.h"
#include "proto/channel.h"
#include "util/env.h"
#include "util/message.h"
#include "util/process.h"
#include "util/socket.h"

static long remaining;
static json_t *hardware;

static json_t *answer_to(const json_t *order, const char *name)
{
    json_t *answer = NULL;

    switch (message_type(order)) {
    case MESSAGE_GREETING:
        answer = message_new(MESSAGE_HELLO);
        put_text(answer, "node", name);
        put_number(answer, "job", 1);
        return answer;
    case MESSAGE_SURVEY:
        answer = message_new(MESSAGE_SURVEYED);
        put(answer, "hardware", json_incref(hardware));
        put_number(answer, "memory", get_number(json_object_get(order, "share"), "memory"));
        return answer;
    case MESSAGE_PROVE:
        return message_new(MESSAGE_PROVED);
    case MESSAGE_PREPARE:
        answer = message_new(MESSAGE_PREPARED);
        put_text(answer, "ray", "2.58.0");
        put(answer, "env", json_incref(json_object_get(json_object_get(order, "profile"), "env")));
        return answer;
    case MESSAGE_START:
        return message_new(MESSAGE_STARTED);
    case MESSAGE_SETTLE:
        return message_new(MESSAGE_SETTLED);
    default:
        return NULL;
    }
}

static void on_close(void *name, struct channel *channel, const char *reason)
{
    (void)channel;
    die("%s: %s", (char *)name, reason ? reason : "the supervisor hung up");
}

static void on_order(void *name, struct channel *channel, json_t *order)
{
    json_t *answer = answer_to(order, name);

    if (answer)
        channel_send(channel, answer);
    if (message_type(order) == MESSAGE_STOP) {
        channel_close(channel);
        free(name);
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
    hardware = hardware_report(hardware_survey(&(struct share){.env = &env}));
    for (long count = strtol(argv[1], NULL, 10); remaining < count;) {
        int fd = socket_connect(argv[2], NULL);

        if (fd < 0)
            die("cannot call %s", argv[2]);
        channel_open(fd, ROLE_CALLER, 1, &handler, format("s%ld", ++remaining));
    }
    while (remaining > 0)
        loop_step();
    return EXIT_SUCCESS;
}
