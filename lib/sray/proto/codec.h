/* Messages on the wire: a record with a "type", and the fields that core/messages.def gives it. */
#ifndef SRAY_PROTO_CODEC_H
#define SRAY_PROTO_CODEC_H

#include "core/messages.h"
#include "util/record.h"

json_t *message_to_record(const struct message *message) NEVER_NULL;

/* False, with nothing to clear, if the line is no record, or a field is missing or mistyped. A type
 * that this release does not know is MESSAGE_UNKNOWN, and such a field is ignored. */
bool message_parse(struct message *message, const char *line);

/* Both are only for a message that was parsed, or is zeroed. */
struct message message_copy(const struct message *message);
void message_clear(struct message *message);
#define AUTO_MESSAGE __attribute__((cleanup(message_clear)))

/* Replaces *kept with a copy. */
void message_keep(struct message *kept, const struct message *message);

#endif
