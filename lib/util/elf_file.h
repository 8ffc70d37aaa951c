/* The symbols of a program or a library of this machine's kind. Its bytes may be anything. */
#ifndef UTIL_ELF_FILE_H
#define UTIL_ELF_FILE_H

#include <link.h>
#include <stdbool.h>

struct elf_file {
    const char *bytes;
    size_t size;
};

/* Copies the first `size` bytes of a variable that the file exports. */
bool elf_read_exported(const struct elf_file *file, const char *name, void *value, size_t size);

/* The name, within the file's bytes, of the function that holds this address; or NULL. */
const char *elf_function_at(const struct elf_file *file, uintptr_t address);

#endif
