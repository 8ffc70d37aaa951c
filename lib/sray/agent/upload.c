/* Sends the node's logs to the supervisor a piece at a time, so no shared file system is needed. */
#include <unistd.h>

#include "agent/state.h"
#include "ray/log_files.h"
#include "util/io.h"

enum {
    PIECE_SIZE = 128 << 10
};

void upload_start(struct agent *agent)
{
    agent->upload = (struct log_upload){.names = log_files_list(agent->job_folder), .fd = -1};
}

json_t *upload_next(struct agent *agent)
{
    struct log_upload *upload = &agent->upload;
    AUTO_FREE char *data = allocate(PIECE_SIZE);

    for (; upload->next < upload->names.count; upload->next++) {
        const char *name = upload->names.items[upload->next];
        bool first = upload->fd < 0;

        if (first)
            upload->fd = log_file_open(agent->job_folder, name, LOG_KEPT_MAX);

        ssize_t size = upload->fd < 0 ? 0 : read(upload->fd, data, PIECE_SIZE);
        if (size > 0) {
            json_t *piece = message_new(MESSAGE_LOG);

            put_text(piece, "file", name);
            put_flag(piece, "first", first);
            put(piece, "data", json_stringn_nocheck(data, (size_t)size));
            return piece;
        }
        close_fd(&upload->fd);
    }
    return NULL;
}
