#include "util/files.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/env.h"

static const char *home_of(const char *name)
{
    const struct passwd *user = *name ? getpwnam(name) : getpwuid(getuid());
    const char *recorded = user ? user->pw_dir : NULL;

    return *name ? recorded : getenv_or("HOME", recorded);
}

char *path_absolute(const char *path)
{
    if (path[0] == '~') {
        size_t length = strcspn(path, "/");
        AUTO_FREE char *name = copy_part(path + 1, length - 1);
        const char *home = home_of(name);

        if (home)
            return format("%s%s", home, path + length);
    }
    if (path[0] == '/')
        return copy(path);

    AUTO_FREE char *here = getcwd(NULL, 0);
    while (starts_with(path, "./"))
        path += 2;
    return format("%s/%s", here ? here : ".", path);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');

    return !slash ? copy(".") : copy_part(path, slash == path ? 1 : (size_t)(slash - path));
}

char *path_read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target));

    return length < 0 ? NULL : copy_part(target, (size_t)length);
}

const char *path_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_plain_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;

    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool is_in_memory(const char *path)
{
    struct statfs system;

    return statfs(path, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

struct strv list_folder(const char *path)
{
    struct strv names = {0};
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0)
            strv_add(&names, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

int64_t tree_size(const char *path)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return status.st_size;

    AUTO_STRV struct strv names = list_folder(path);
    int64_t size = 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = format("%s/%s", path, names.items[i]);

        size += tree_size(child);
    }
    return size;
}

int64_t free_space(const char *path)
{
    struct statfs system;

    if (statfs(path, &system) < 0)
        return 0;
    /* One with no limit, such as ramfs, has no blocks at all. */
    return system.f_blocks == 0 ? INT64_MAX : (int64_t)system.f_bavail * system.f_bsize;
}

bool is_planted(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat entry, folder;

    return lstat(path, &entry) == 0 && stat(parent, &folder) == 0 && (folder.st_mode & S_ISVTX) &&
           entry.st_uid != getuid() && entry.st_uid != folder.st_uid && entry.st_uid != 0;
}

bool is_below_planted(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);

    return is_planted(path) || (strcmp(parent, path) != 0 && is_below_planted(parent));
}

int make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0)
        return 0;
    if (errno == ENOENT && strchr(path, '/')) {
        AUTO_FREE char *parent = path_parent(path);

        if (make_folders(parent, mode) < 0)
            return -1;
        if (mkdir(path, mode) == 0)
            return 0;
    }
    if (errno != EEXIST)
        return -1;
    errno = ENOTDIR;
    return is_folder(path) ? 0 : -1;
}

/* Removes what it can; whether all of it went shows at the end. */
static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

/* Package managers leave folders that are read-only. */
static int open_up_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if ((kind == FTW_D || kind == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU)
        (void)chmod(path, S_IRWXU);
    return 0;
}

int remove_tree(const char *path)
{
    enum {
        OPEN_FOLDERS = 16,
        FLAGS = FTW_PHYS | FTW_MOUNT
    };

    if (nftw(path, open_up_entry, OPEN_FOLDERS, FLAGS) < 0 && errno != ENOENT)
        return -1;
    if (nftw(path, remove_entry, OPEN_FOLDERS, FLAGS | FTW_DEPTH) < 0 && errno != ENOENT)
        return -1;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}
