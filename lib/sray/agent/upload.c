/* Sends the node's logs to the supervisor a piece at a time, so no shared file system is needed. */
#include <unistd.h>

#include "agent/state.h"
#include "ray/log_files.h"
#include "util/io.h"

enum {
    PIECE_SIZE = 64 << 10
};

bool upload_next(struct agent *agent)
{
    struct log_upload *upload = &agent->upload;
    AUTO_FREE char *data = allocate(PIECE_SIZE);

    if (!upload->has_begun)
        *upload = (struct log_upload){log_files_to_keep(agent->job_folder, agent->logs), 0, true,
                                      .fd = -1};
    for (; upload->next < upload->names.count; upload->next++) {
        const char *name = upload->names.items[upload->next];
        bool first = upload->fd < 0;

        if (first)
            upload->fd = log_file_open(agent->job_folder, name, LOG_KEPT_MAX);

        ssize_t size = upload->fd < 0 ? 0 : read(upload->fd, data, PIECE_SIZE);
        if (size > 0) {
            json_auto_t *piece = json_stringn_nocheck(data, (size_t)size);

            link_send(agent->link, &(struct message){MESSAGE_LOG, .log = {name, first, piece}});
            return true;
        }
        close_fd(&upload->fd);
    }
    return false;
}
