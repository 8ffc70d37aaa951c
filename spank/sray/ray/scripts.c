#include "ray/scripts.h"

#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "common/io.h"

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n.global " #name "_py\n.hidden " #name "_py\n" #name "_py:\n"    \
            ".incbin \"spank/sray/ray/" #name ".py\"\n.byte 0\n.popsection");                      \
    extern const char name##_py[] __attribute__((visibility("hidden")))

EMBED(launch);
EMBED(internals);

int scripts_write(const char *folder)
{
    const struct {
        const char *name, *text;
    } scripts[] = {{LAUNCH_SCRIPT, launch_py}, {"internals.py", internals_py}};

    for (size_t i = 0; i < LENGTH(scripts); i++) {
        AUTO_FREE char *path = format("%s/%s", folder, scripts[i].name);

        if (write_file(path, S_IRUSR | S_IWUSR, scripts[i].text, strlen(scripts[i].text)) < 0)
            return -1;
    }
    return 0;
}
