#include "core/events.h"

#include <stdlib.h>

struct action *actions_add(struct actions *actions, enum action_type type, size_t id)
{
    if (actions->count == actions->capacity) {
        actions->capacity = 2 * actions->capacity + 8;
        actions->items = reallocate(actions->items, actions->capacity, sizeof(*actions->items));
    }
    actions->items[actions->count] = (struct action){.type = type, .id = id};
    return &actions->items[actions->count++];
}

void actions_say(struct actions *actions, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    actions_add(actions, ACTION_SAY, 0)->text = vformat(pattern, arguments);
    va_end(arguments);
}

struct message *actions_send(struct actions *actions, enum action_type type, size_t id,
                             enum message_type message, const char *text)
{
    struct action *action = actions_add(actions, type, id);

    action->text = text ? copy(text) : NULL;
    action->message.type = message;
    if (message == MESSAGE_WARNING)
        action->message.warning.text = action->text;
    if (message == MESSAGE_FAILED)
        action->message.failed.text = action->text;
    if (message == MESSAGE_RELEASE)
        action->message.release.text = action->text;
    return &action->message;
}

bool actions_take(struct actions *actions, struct action *action)
{
    if (actions->taken < actions->count) {
        *action = actions->items[actions->taken++];
        return true;
    }
    free(actions->items);
    *actions = (struct actions){0};
    return false;
}
