#include "ray/log_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inspect/dumps.h"
#include "inspect/stacks.h"
#include "ray/folder.h"
#include "util/files.h"
#include "util/io.h"

char *log_file_path(const char *job_folder, const char *name)
{
    if (strcmp(name, FOLDER_START_LOG) == 0 || strcmp(name, FOLDER_STACKS) == 0)
        return format("%s/%s", job_folder, name);
    return format("%s/../" FOLDER_RAY "/session_latest/logs/%s", job_folder, name);
}

static void collect(struct strv *names, const char *job_folder, const char *name)
{
    AUTO_FREE char *path = log_file_path(job_folder, name);
    struct stat status;

    if (lstat(path, &status) < 0)
        return;
    if (S_ISREG(status.st_mode) && status.st_size > 0)
        strv_add(names, name);
    if (!S_ISDIR(status.st_mode))
        return;

    AUTO_STRV struct strv children = list_folder(path);
    for (size_t i = 0; i < children.count; i++) {
        AUTO_FREE char *child = format("%s%s%s", name, *name ? "/" : "", children.items[i]);

        collect(names, job_folder, child);
    }
}

struct strv log_files_list(const char *job_folder)
{
    struct strv names = {0};

    collect(&names, job_folder, FOLDER_START_LOG);
    collect(&names, job_folder, "");
    return names;
}

struct strv log_files_to_keep(const char *job_folder, const char *destination)
{
    AUTO_FREE char *folder = path_parent(job_folder),
                   *path = log_file_path(job_folder, FOLDER_STACKS);
    json_auto_t *stacks = dumps_of_ended(folder, path_leaf(destination));
    AUTO_FREE char *text = stacks_text(stacks);
    struct strv names = log_files_list(job_folder);

    if (stacks_show_work(stacks) && write_file(path, S_IRUSR | S_IWUSR, text, strlen(text)) == 0)
        strv_add(&names, FOLDER_STACKS);
    return names;
}

int log_file_open(const char *job_folder, const char *name, long kept)
{
    AUTO_FREE char *path = log_file_path(job_folder, name);
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd >= 0 &&
        (fstat(fd, &status) < 0 || (status.st_size > kept && lseek(fd, -kept, SEEK_END) < 0)))
        close_fd(&fd);
    return fd;
}

int log_file_store(const char *destination, const char *name, bool first, const void *data,
                   size_t size)
{
    AUTO_FREE char *path = format("%s/%s", destination, name);
    AUTO_FREE char *parent = path_parent(path), *of_all_nodes = path_parent(destination);

    errno = EINVAL;
    if (strstr(name, "../") || make_folders(of_all_nodes, S_IRWXU) < 0)
        return -1;
    if (is_planted(of_all_nodes)) { /* its name is easy to guess */
        errno = EPERM;
        return -1;
    }
    if (make_folders(parent, S_IRWXU) < 0)
        return -1;

    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (first ? O_TRUNC : O_APPEND),
                  S_IRUSR | S_IWUSR);
    if (fd >= 0 && write_all(fd, data, size) < 0)
        close_fd(&fd);
    return fd < 0 ? -1 : close(fd);
}

void log_files_copy(const char *job_folder, const char *destination)
{
    AUTO_STRV struct strv names = log_files_to_keep(job_folder, destination);

    for (size_t i = 0; i < names.count; i++) {
        int fd = log_file_open(job_folder, names.items[i], LOG_KEPT_MAX);
        size_t size = 0;
        AUTO_FREE char *data = fd < 0 ? NULL : read_all(fd, 2 * (size_t)LOG_KEPT_MAX, &size);

        close_fd(&fd);
        if (data && log_file_store(destination, names.items[i], true, data, size) < 0)
            return;
    }
}
