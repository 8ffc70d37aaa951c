/* Writes the logs that agents send. A thread does it, one piece at a time, because a shared file
 * system can stall and the loop also relays the cluster's clients. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ray/log_files.h"
#include "server/state.h"

struct piece {
    struct leader *leader;
    size_t node;
    char *folder;
    struct message message;
    int error;
};

char *logs_folder_of(const struct member *member)
{
    char *path = format("%s/%s", member->node->allocation->offer.logs, member->node->name);
    int64_t component = get_number(member->share, "component");

    if (component > 0)
        append(&path, "+%" PRId64, component);
    return path;
}

static void write_piece(void *context)
{
    struct piece *piece = context;
    const json_t *data = piece->message.log.data;

    if (log_file_store(piece->folder, piece->message.log.file, piece->message.log.first,
                       json_string_value(data), json_string_length(data)) < 0)
        piece->error = errno;
}

char *logs_describe_failure(const char *folder, int error)
{
    return format("cannot keep logs in %s: %s; choose a folder with --ray-logs", folder,
                  error == EPERM ? "it is another user's" : strerror(error));
}

static void on_written(void *context)
{
    struct piece *piece = context;
    AUTO_FREE char *error =
        piece->error ? logs_describe_failure(piece->folder, piece->error) : NULL;

    leader_post(piece->leader, (struct event){EVENT_LOG_STORED, .id = piece->node, .text = error});
    message_clear(&piece->message);
    free(piece->folder);
    free(piece);
}

void logs_store(struct member *member, const struct message *message)
{
    struct piece *piece = allocate(sizeof(*piece));

    *piece = (struct piece){&member->server->leader, member->node->id, logs_folder_of(member),
                            .message = message_copy(message)};
    background_add(&member->server->log_writer, write_piece, on_written, piece);
}
