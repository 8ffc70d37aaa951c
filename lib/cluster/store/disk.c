#include "cluster/store/disk.h"

#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *disk_default_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/var/tmp";
}

int disk_reserve(const char *folder, size_t size, int *fd)
{
    char path[PATH_MAX], reason[128];

    (void)snprintf(path, sizeof path, "%s/libcluster-XXXXXX",
                   folder); /* cut short, it is refused */
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd >= 0 && unlink(path) == 0 && (errno = posix_fallocate(*fd, 0, (off_t)size)) == 0)
        return 0;
    close_fd(fd);
    return fail(CLUSTER_ENOMEM, "%s cannot take %zu MiB more: %s", folder, (size >> 20) + 1,
                strerror_r(errno, reason, sizeof reason));
}

int disk_blob_new(const char *folder, size_t size, struct blob **blob)
{
    size_t length = sizeof **blob + size + 1;
    int fd, error = disk_reserve(folder, length, &fd);

    *blob = NULL;
    if (error)
        return error;

    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close_fd(&fd);
    if (start == MAP_FAILED)
        return fail_system("map a file");
    *blob = start;
    **blob = (struct blob){.references = 1, .is_mapped = true, .size = size};
    return 0;
}

void disk_blob_page_out(struct blob *blob)
{
    if (blob && blob->is_mapped) /* it only helps, so a failure changes nothing */
        (void)madvise(blob, sizeof *blob + blob->size, MADV_DONTNEED);
}
