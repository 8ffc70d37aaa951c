/* slow_files FOLDER MICROSECONDS: covers the folder with a read-only view of itself, in which each
 * request takes that much longer. As on NFS, every open is a request, attributes are cached for
 * three seconds, and data stays cached. */
#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OPTIONS "-oro,allow_other,kernel_cache,attr_timeout=3,entry_timeout=3,negative_timeout=3"

static int folder;
static useconds_t delay;

/* Waits, and returns the path within the folder. */
static const char *slowly(const char *path)
{
    (void)usleep(delay); /* no signal has a handler that returns */
    return path[1] ? path + 1 : ".";
}

static int get_attributes(const char *path, struct stat *attributes, struct fuse_file_info *file)
{
    (void)file;
    return fstatat(folder, slowly(path), attributes, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int read_link(const char *path, char *target, size_t room)
{
    ssize_t length = readlinkat(folder, slowly(path), target, room - 1);

    if (length < 0)
        return -errno;
    target[length] = '\0';
    return 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    int fd = openat(folder, slowly(path), O_RDONLY | O_CLOEXEC);

    file->fh = (uint64_t)fd;
    return fd < 0 ? -errno : 0;
}

static int read_file(const char *path, char *data, size_t size, off_t at,
                     struct fuse_file_info *file)
{
    slowly(path);

    ssize_t count = pread((int)file->fh, data, size, at);
    return count < 0 ? -errno : (int)count;
}

static int close_file(const char *path, struct fuse_file_info *file)
{
    (void)path;
    return close((int)file->fh) < 0 ? -errno : 0;
}

static int read_folder(const char *path, void *list, fuse_fill_dir_t add, off_t at,
                       struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    struct dirent **entries;
    int count = scandirat(folder, slowly(path), &entries, NULL, NULL), result = 0;

    (void)at, (void)file, (void)flags;
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        if (add(list, entries[i]->d_name, NULL, 0, 0) != 0)
            result = -ENOMEM;
        free(entries[i]);
    }
    free(entries);
    return result;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.getattr = get_attributes,
                                                      .readlink = read_link,
                                                      .open = open_file,
                                                      .read = read_file,
                                                      .release = close_file,
                                                      .readdir = read_folder};

    if (argc != 3 || (folder = open(argv[1], O_DIRECTORY | O_CLOEXEC)) < 0) {
        (void)fputs("usage: slow_files FOLDER MICROSECONDS\n", stderr);
        return 2;
    }
    delay = (useconds_t)strtoul(argv[2], NULL, 10);

    char *words[] = {argv[0], OPTIONS, argv[1], NULL};
    return fuse_main(3, words, &operations, NULL);
}
