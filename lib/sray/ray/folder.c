#include "ray/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ray/log_files.h"
#include "util/files.h"
#include "util/io.h"
#include "util/message.h"
#include "util/random.h"

#define PREFIX "sray."
#define JOB_PREFIX "job-"
enum {
    RANDOM_LENGTH = 10,
    OPEN_TRIES = 5
};

char *folder_new_path(const char *tmpdir)
{
    char name[RANDOM_LENGTH + 1];

    if (random_text(name, RANDOM_LENGTH) < 0)
        die("cannot get random bytes: %s", strerror(errno));
    return format("%s/" PREFIX "%s", tmpdir, name);
}

char *folder_of_job(const char *folder, uint32_t job, const char *node)
{
    return format("%s/" JOB_PREFIX "%u-%s", folder, job, node);
}

/* ENOENT also means that it was removed while we waited for the lock. */
static int lock(const char *path, int how)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        goto fail;
    errno = EPERM;
    if (status.st_uid != getuid() || (status.st_mode & (S_IRWXG | S_IRWXO)))
        goto fail;
    if (flock(fd, how) < 0 || fstat(fd, &status) < 0)
        goto fail;
    errno = ENOENT;
    if (status.st_nlink > 0)
        return fd;
fail:
    close_fd(&fd);
    return -1;
}

/* By renaming, since Ray may be reading it for another agent on this node. */
static int write_token(const char *folder, const char *token)
{
    AUTO_FREE char *path = format("%s/" FOLDER_TOKEN, folder);
    AUTO_FREE char *draft = format("%s.%d", path, getpid());

    if (write_file(draft, S_IRUSR | S_IWUSR, token, strlen(token)) < 0)
        return -1;
    return rename(draft, path);
}

int folder_open(const char *path, const char *token)
{
    int fd = -1;

    /* Another job's sweep can take a folder between its making and its locking. */
    for (int tries = 0; fd < 0 && tries < OPEN_TRIES; tries++) {
        if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
            return -1;
        if ((fd = lock(path, LOCK_SH)) < 0 && errno != ENOENT)
            return -1;
    }
    if (fd >= 0 && *token && write_token(path, token) < 0)
        close_fd(&fd);
    return fd;
}

bool folder_is_replaced(const char *path, int lock)
{
    struct stat locked, now;

    return fstat(lock, &locked) == 0 && locked.st_nlink == 0 && lstat(path, &now) == 0 &&
           S_ISDIR(now.st_mode) && now.st_uid == getuid();
}

static char *read_link_in(const char *folder, const char *name)
{
    AUTO_FREE char *path = format("%s/%s", folder, name);

    return path_read_link(path);
}

void remove_or_complain(const char *path)
{
    if (remove_tree(path) < 0)
        say("cannot remove %s: %s", path, strerror(errno));
}

static void remove_linked_folder(const char *folder, const char *link)
{
    AUTO_FREE char *target = read_link_in(folder, link);

    if (target && starts_with(path_leaf(target), PREFIX))
        remove_or_complain(target);
}

void folder_close_job(const char *job_folder)
{
    AUTO_FREE char *destination = read_link_in(job_folder, FOLDER_KEEP_LOGS);

    remove_linked_folder(job_folder, FOLDER_SPILL);
    if (destination)
        log_files_copy(job_folder, destination);
    remove_or_complain(job_folder);
}

void folder_remove_if_unused(const char *path)
{
    int fd = lock(path, LOCK_EX | LOCK_NB);

    if (fd < 0)
        return;

    AUTO_STRV struct strv names = list_folder(path);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry = format("%s/%s", path, names.items[i]);

        if (starts_with(names.items[i], JOB_PREFIX))
            folder_close_job(entry);
    }
    remove_linked_folder(path, FOLDER_PACKAGES);
    remove_or_complain(path);
    close_fd(&fd);
}

/* A user's own folder could have such a name, so it must also be empty or hold what ours do. */
static bool is_ours(const char *path)
{
    const char *leaf = path_leaf(path);
    size_t prefix = strlen(PREFIX);

    if (!starts_with(leaf, PREFIX) || strlen(leaf) != prefix + RANDOM_LENGTH)
        return false;

    AUTO_STRV struct strv names = list_folder(path);
    for (size_t i = 0; i < names.count; i++) {
        if (starts_with(names.items[i], JOB_PREFIX) || starts_with(names.items[i], FOLDER_TOKEN) ||
            starts_with(names.items[i], FOLDER_HOSTFILE) || strcmp(names.items[i], FOLDER_RAY) == 0)
            return true;
    }
    return names.count == 0;
}

void folder_sweep(const char *tmpdir)
{
    AUTO_STRV struct strv names = list_folder(tmpdir);

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format("%s/%s", tmpdir, names.items[i]);

        if (is_ours(path))
            folder_remove_if_unused(path);
    }
}
