/* Any plugstack.conf gives the plugin's line, or none. */
#include "sray_fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "slurm/site.h"
#include "util/files.h"
#include "util/io.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (memmem(data, size, "include", strlen("include")))
        return 0; /* it would read this machine's files */

    int fd = memfd_create("plugstack.conf", MFD_CLOEXEC);
    assert(fd >= 0 && write_all(fd, data, size) == 0);

    AUTO_FREE char *path = format("/proc/self/fd/%d", fd);
    AUTO_STRV struct strv words = site_plugin_line(path);
    assert(words.count == 0 || strcmp(path_leaf(words.items[0]), "spank_ray.so") == 0);
    close_fd(&fd);
    return 0;
}
