#include "proto/codec.h"

#include <string.h>

enum kind {
    FLAG,
    NUMBER,
    TEXT,
    MAYBE_TEXT,
    TEXTS,
    DATA
};

struct field {
    const char *name; /* NULL after a message's last */
    enum kind kind;
    size_t offset;
};

static const struct field no_fields[] = {{0}};

/* clang-format off */
static const struct field *const fields_of[MESSAGE_TYPE_COUNT] = {
    no_fields,
#define MESSAGE(type, name) (const struct field[]){
#define BARE(type, name) no_fields,
#define FIELD(member, kind, name) {#name, kind, offsetof(struct message, member.name)}, /* NOLINT */
#define END(member) {0}},
#include "core/messages.def"
};
/* clang-format on */

static void write_field(json_t *record, const struct field *field, const void *value)
{
    switch (field->kind) {
    case FLAG:
        put_flag(record, field->name, *(const bool *)value);
        break;
    case NUMBER:
        put_number(record, field->name, *(const int64_t *)value);
        break;
    case TEXT:
    case MAYBE_TEXT:
        put_text(record, field->name, *(const char *const *)value);
        break;
    case TEXTS:
        put_strv(record, field->name, value);
        break;
    case DATA:
        put(record, field->name, json_incref(*(json_t *const *)value));
        break;
    }
}

json_t *message_to_record(const struct message *message)
{
    json_t *record = record_new();

    put_text(record, "type", message_name(message->type));
    for (const struct field *field = fields_of[message->type]; field->name; field++)
        write_field(record, field, (const char *)message + field->offset);
    return record;
}

/* Returns whether it is valid. */
static bool read_field(const json_t *record, const struct field *field, void *value)
{
    json_t *given = json_object_get(record, field->name);

    if (!given || json_is_null(given))
        return field->kind != TEXT;
    switch (field->kind) {
    case FLAG:
        *(bool *)value = json_is_true(given);
        return json_is_boolean(given);
    case NUMBER:
        *(int64_t *)value = json_integer_value(given);
        return json_is_integer(given);
    case TEXT:
    case MAYBE_TEXT:
        *(const char **)value = json_string_value(given);
        return json_is_string(given);
    case TEXTS:
        *(struct strv *)value = get_strv(record, field->name);
        return json_is_array(given) && ((struct strv *)value)->count == json_array_size(given);
    case DATA:
        *(json_t **)value = given;
        break;
    }
    return true;
}

/* Takes over the reference to `record`. */
static bool read_record(struct message *message, json_t *record)
{
    const char *name = get_text(record, "type");
    bool is_valid = record != NULL;

    *message = (struct message){.source = record, .received = get_number(record, "received")};
    for (enum message_type type = 0; type < MESSAGE_TYPE_COUNT && !message->type; type++)
        message->type = strcmp(message_name(type), name) == 0 ? type : MESSAGE_UNKNOWN;
    for (const struct field *field = fields_of[message->type]; field->name; field++)
        is_valid &= read_field(record, field, (char *)message + field->offset);
    if (!is_valid)
        message_clear(message);
    return is_valid;
}

bool message_parse(struct message *message, const char *line)
{
    return read_record(message, record_decode(line, strlen(line)));
}

struct message message_copy(const struct message *message)
{
    struct message twin;

    (void)read_record(&twin, json_incref(message->source)); /* it was valid before */
    return twin;
}

void message_clear(struct message *message)
{
    for (const struct field *field = fields_of[message->type]; field->name; field++) {
        if (field->kind == TEXTS)
            strv_clear((struct strv *)((char *)message + field->offset));
    }
    json_decref(message->source);
    *message = (struct message){0};
}

void message_keep(struct message *kept, const struct message *message)
{
    message_clear(kept);
    *kept = message_copy(message);
}
