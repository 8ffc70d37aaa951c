/* sray logs: the ends of Ray's logs from every node, each line after its node and file. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/agent.h"
#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "ray/folder.h"
#include "ray/log_files.h"
#include "slurm/remote.h"
#include "util/buffer.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

enum {
    FIRST_BYTES = 2048,
    LOOK_EVERY_US = 500000
};

int logs_main(int argc, char **argv)
{
    bool follows = false;
    const struct flag flags[] = {{"follow", 'f', &follows, .help = "Go on printing as they grow"},
                                 {0}};
    struct usage usage = {"Print the ends of Ray's logs from every node.", NULL, .flags = flags};
    AUTO_MESSAGE struct message answer = target_status(arguments_parse(argc, argv, &usage).job);
    const json_t *status = answer.status.status;
    char *words[] = {"_logs", (char *)get_text(status, "folder"), follows ? "follow" : NULL, NULL};

    if (!follows && text_is(status, "state", "waiting"))
        say("Ray has not started yet, so there may be no logs");
    process_exit_like(
        remote_run(status, &(struct remote){.arguments = words, .on_all_nodes = true}));
}

/* Ray's C++ libraries in every worker, and its periodic dumps, would drown the rest. */
static bool is_noise(const char *name)
{
    return starts_with(name, "python-core-") || starts_with(name, "debug_state") ||
           strchr(name, '/');
}

/* Prints the whole lines from `offset` on, or from near the end; returns where they stop. */
static off_t show_from(const char *job_folder, const char *name, off_t offset)
{
    int fd = log_file_open(job_folder, name, FIRST_BYTES);
    bool is_mid_line = offset < 0 && fd >= 0 && lseek(fd, 0, SEEK_CUR) > 0;
    struct buffer pending = {0};
    size_t searched = 0;

    if (fd < 0)
        return offset;
    if (offset >= 0 && lseek(fd, lseek(fd, 0, SEEK_END) < offset ? 0 : offset, SEEK_SET) < 0)
        close_fd(&fd); /* a shorter file has been rotated, and starts anew */
    while (buffer_read(&pending, fd) == 0) {
        for (char *line; (line = buffer_take_line(&pending, &searched)); free(line)) {
            if (!is_mid_line && *line && !starts_with(line, ":job_id:") &&
                !starts_with(line, ":task_name:"))
                print("%s %s: %s\n", own_node_name(), name, line);
            is_mid_line = false;
        }
    }
    offset = lseek(fd, 0, SEEK_CUR) - (off_t)buffer_size(&pending);
    buffer_clear(&pending);
    close_fd(&fd);
    return offset;
}

/* `sray _logs JOB FOLDER [follow]` */
int show_logs_main(int argc, char **argv)
{
    if (argc < 3)
        die_usage("_logs is for sray's own use");

    AUTO_FREE char *job_folder =
        folder_of_job(argv[2], (uint32_t)strtoul(argv[1], NULL, 10), own_node_name());
    json_auto_t *offsets = record_new();
    for (bool is_first = true; is_folder(job_folder); is_first = false) {
        AUTO_STRV struct strv names = log_files_list(job_folder);

        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.items[i];
            off_t offset = is_first ? -1 : get_number(offsets, name);

            if (!is_noise(name))
                put_number(offsets, name, show_from(job_folder, name, offset));
        }
        if (argc == 3)
            break;
        (void)usleep(LOOK_EVERY_US);
    }
    return EXIT_SUCCESS;
}
