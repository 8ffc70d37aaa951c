#include "cluster/program.h"

#include "util/hash.h"
#include "util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_COMMAND_LINE = 64 << 20
};

struct search {
    uintptr_t code;
    uint64_t hash;
};

static struct {
    char *line;
    size_t size;
    int error;
} original;

static size_t round_up(size_t size, size_t step)
{
    return (size + step - 1) / step * step;
}

static uint64_t hash_build_id(uint64_t hash, const char *notes, size_t size, size_t alignment)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t content = round_up(at + sizeof *note + note->n_namesz, alignment);

        if (note->n_type == NT_GNU_BUILD_ID && content + note->n_descsz <= size)
            return hash_bytes(hash, notes + content, note->n_descsz);
        at = round_up(content + note->n_descsz, alignment);
    }
    return hash;
}

static bool object_holds(const struct dl_phdr_info *object, uintptr_t offset)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static int hash_if_holder(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;
    uintptr_t offset = search->code - object->dlpi_addr;

    (void)size;
    if (!object_holds(object, offset))
        return 0;
    /* The offset tells most builds apart even where the linker gave them no id. */
    search->hash = hash_bytes(search->hash, &offset, sizeof offset);
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers */
        const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);

        if (segment->p_type == PT_NOTE)
            search->hash =
                hash_build_id(search->hash, start, segment->p_memsz, segment->p_align == 8 ? 8 : 4);
    }
    return 1;
}

uint64_t program_hash_code(uint64_t hash, uintptr_t code)
{
    struct search search = {code, hash};

    dl_iterate_phdr(hash_if_holder, &search);
    return search.hash;
}

/* The kernel shows argv as it is now, and main() may cut it up with strtok() or getsubopt(). */
__attribute__((constructor)) static void remember_command_line(void)
{
    int saved_errno = errno;

    original.line = read_file("/proc/self/cmdline", MAX_COMMAND_LINE, &original.size);
    original.error = errno;
    errno = saved_errno;
}

const char *program_command_line(size_t *size)
{
    *size = original.size;
    if (!original.line)
        errno = original.error;
    return original.line;
}

char **program_arguments(void)
{
    size_t size;
    const char *line = program_command_line(&size);

    return line ? split_words(line, size) : NULL;
}

char **split_words(const char *line, size_t size)
{
    size_t count = 0;

    for (size_t at = 0; at < size; at += strlen(line + at) + 1)
        count++;

    char **arguments = malloc((count + 1) * sizeof(char *) + size + 1);
    if (arguments) {
        char *text = memcpy(&arguments[count + 1], line, size + 1);

        for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
            arguments[i] = text;
        arguments[count] = NULL;
    }
    return arguments;
}

/*
 * Under valgrind the link leads to valgrind, though reading or opening it here gives the program.
 * So its target is used, unless the program has been deleted or built again since it began.
 */
void program_path(char path[static PATH_MAX])
{
    ssize_t length = readlink(OWN_PROGRAM, path, PATH_MAX - 1);
    int fd = open(OWN_PROGRAM, O_RDONLY | O_CLOEXEC);
    struct stat running, named;

    path[length > 0 ? length : 0] = '\0';
    if (fd < 0 || fstat(fd, &running) < 0 || stat(path, &named) < 0 ||
        running.st_dev != named.st_dev || running.st_ino != named.st_ino)
        (void)snprintf(path, PATH_MAX, "/proc/%d/exe", getpid());
    close_fd(&fd);
}
