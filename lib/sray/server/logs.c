/* Writes the logs that agents send. A thread does it, one piece at a time, because a shared file
 * system can stall and the loop also relays the cluster's clients. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "ray/log_files.h"
#include "server/state.h"
#include "util/message.h"

struct piece {
    struct leader *leader;
    size_t node;
    char *folder;
    struct message message;
    int error;
    STAILQ_ENTRY(piece) entry;
};

static STAILQ_HEAD(, piece) queue = STAILQ_HEAD_INITIALIZER(queue); /* the first is being written */
static struct watch written;
static pthread_t writer;

char *logs_folder_of(const struct member *member)
{
    char *path = format("%s/%s", member->node->allocation->offer.logs, member->node->name);
    int64_t component = get_number(member->share, "component");

    if (component > 0)
        append(&path, "+%" PRId64, component);
    return path;
}

static void *write_piece(void *context)
{
    struct piece *piece = context;
    const json_t *data = piece->message.log.data;

    if (log_file_store(piece->folder, piece->message.log.file, piece->message.log.first,
                       json_string_value(data), json_string_length(data)) < 0)
        piece->error = errno;
    (void)eventfd_write(written.fd, 1); /* fails only when the count would overflow */
    return NULL;
}

static void write_first(void)
{
    int error = pthread_create(&writer, NULL, write_piece, STAILQ_FIRST(&queue));

    if (error) { /* at the limit on processes, which is when the logs are wanted most */
        writer = pthread_self();
        write_piece(STAILQ_FIRST(&queue));
    }
}

static void on_written(void *context)
{
    struct piece *piece = STAILQ_FIRST(&queue);
    AUTO_FREE char *error = NULL;

    (void)context;
    if (eventfd_read(written.fd, &(eventfd_t){0}) < 0)
        return;
    (void)pthread_join(writer, NULL); /* refused if this thread was the writer */
    STAILQ_REMOVE_HEAD(&queue, entry);
    if (!STAILQ_EMPTY(&queue))
        write_first();
    if (piece->error) {
        error = format("cannot keep logs in %s: %s; choose a folder with --ray-logs", piece->folder,
                       piece->error == EPERM ? "it is another user's" : strerror(piece->error));
    }
    leader_post(piece->leader, (struct event){EVENT_LOG_STORED, .id = piece->node, .text = error});
    message_clear(&piece->message);
    free(piece->folder);
    free(piece);
}

void logs_store(struct member *member, const struct message *message)
{
    struct piece *piece = allocate(sizeof(*piece));

    if (!written.callback) {
        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

        if (fd < 0)
            die("cannot keep logs: %s", strerror(errno));
        watch_start(&written, fd, EPOLLIN, on_written, NULL);
    }
    *piece = (struct piece){&member->server->leader, member->node->id, logs_folder_of(member),
                            .message = message_copy(message)};
    STAILQ_INSERT_TAIL(&queue, piece, entry);
    if (STAILQ_FIRST(&queue) == piece)
        write_first();
}
