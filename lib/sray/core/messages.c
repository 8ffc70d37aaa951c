#include "core/messages.h"

const char *message_name(enum message_type type)
{
    static const char *const names[] = {
        "unknown",
#define MESSAGE(type, name) name,
#define BARE(type, name) name,
#define FIELD(member, kind, name)
#define END(member)
#include "core/messages.def"
    };

    return names[type];
}
