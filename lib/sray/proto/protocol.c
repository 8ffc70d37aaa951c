#include "proto/protocol.h"

#include <string.h>

#define MESSAGE_NAME(name, text) text,
static const char *const names[] = {"unknown", MESSAGES(MESSAGE_NAME)};

json_t *message_new(enum message_type type)
{
    json_t *message = record_new();

    put_text(message, "type", names[type]);
    return message;
}

json_t *message_with_text(enum message_type type, const char *pattern, ...)
{
    json_t *message = message_new(type);
    va_list arguments;

    va_start(arguments, pattern);
    AUTO_FREE char *text = vformat(pattern, arguments);
    va_end(arguments);
    put_text(message, "text", text);
    return message;
}

enum message_type message_type(const json_t *message)
{
    const char *name = get_text(message, "type");

    for (size_t type = 0; type < LENGTH(names); type++) {
        if (strcmp(names[type], name) == 0)
            return (enum message_type)type;
    }
    return MESSAGE_UNKNOWN;
}
