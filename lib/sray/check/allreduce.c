#include "check/allreduce.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ray/scripts.h"
#include "slurm/remote.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

enum {
    MAX_OUTPUT = 16 << 20
};

EMBED(check, allreduce);

json_t *allreduce_run(const json_t *status)
{
    const char *words[] = {
        "_enter", get_text(status, "folder"), get_text(status, "python"), "-c", allreduce_py, NULL};
    int file = memfd_create("allreduce", MFD_CLOEXEC);

    if (file < 0)
        die("cannot make a file in memory: %s", strerror(errno));

    int ending = remote_run(status, &(struct remote){.arguments = (char **)words, .output = file});
    AUTO_FREE char *output =
        lseek(file, 0, SEEK_SET) == 0 ? read_all(file, MAX_OUTPUT, NULL) : NULL;
    AUTO_STRV struct strv lines = strv_split(output ? output : "", "\n");
    json_t *result = NULL;

    close_fd(&file);
    for (size_t i = lines.count; !result && i-- > 0;) /* a library may have printed too */
        result = record_decode(lines.items[i], strlen(lines.items[i]));
    if (!result) {
        AUTO_FREE char *how = process_describe(ending);

        result = record_new();
        put_textf(result, "error", "its Python %s", how);
    }
    return result;
}
