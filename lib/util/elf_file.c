#include "util/elf_file.h"

#include <string.h>

/* A walk over the symbols of every table of one type. */
struct walk {
    const struct elf_file *file;
    uint32_t type;
    size_t next_section;
    uint64_t next_offset;
    ElfW(Shdr) table;
    ElfW(Sym) symbol;
};

static bool take(const struct elf_file *file, uint64_t offset, void *into, size_t size)
{
    if (offset > file->size || size > file->size - offset)
        return false;
    memcpy(into, file->bytes + offset, size);
    return true;
}

static bool take_section(const struct elf_file *file, size_t index, ElfW(Shdr) * section)
{
    ElfW(Ehdr) header;

    return take(file, 0, &header, sizeof header) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           index < header.e_shnum &&
           take(file, header.e_shoff + index * sizeof *section, section, sizeof *section);
}

static bool next_symbol(struct walk *walk)
{
    while (walk->table.sh_type != walk->type || walk->next_offset >= walk->table.sh_size) {
        if (!take_section(walk->file, walk->next_section++, &walk->table))
            return false;
        walk->next_offset = 0;
    }

    uint64_t offset = walk->table.sh_offset + walk->next_offset;
    walk->next_offset += sizeof walk->symbol;
    return take(walk->file, offset, &walk->symbol, sizeof walk->symbol);
}

static const char *symbol_name(const struct walk *walk)
{
    const struct elf_file *file = walk->file;
    ElfW(Shdr) names;

    if (!take_section(file, walk->table.sh_link, &names))
        return NULL;

    uint64_t offset = names.sh_offset + walk->symbol.st_name;
    return offset < file->size && memchr(file->bytes + offset, '\0', file->size - offset)
               ? file->bytes + offset
               : NULL;
}

bool elf_read_exported(const struct elf_file *file, const char *name, void *value, size_t size)
{
    ElfW(Shdr) home;

    for (struct walk walk = {.file = file, .type = SHT_DYNSYM}; next_symbol(&walk);) {
        const char *seen = symbol_name(&walk);

        if (seen && strcmp(seen, name) == 0)
            return walk.symbol.st_shndx != SHN_UNDEF &&
                   take_section(file, walk.symbol.st_shndx, &home) &&
                   take(file, home.sh_offset + walk.symbol.st_value - home.sh_addr, value, size);
    }
    return false;
}

static const char *function_in(const struct elf_file *file, uint32_t type, uintptr_t address)
{
    for (struct walk walk = {.file = file, .type = type}; next_symbol(&walk);) {
        if (ELF64_ST_TYPE(walk.symbol.st_info) == STT_FUNC &&
            address - walk.symbol.st_value < walk.symbol.st_size)
            return symbol_name(&walk);
    }
    return NULL;
}

/* A stripped file still has the names that it exports. */
const char *elf_function_at(const struct elf_file *file, uintptr_t address)
{
    const char *name = function_in(file, SHT_SYMTAB, address);

    return name ? name : function_in(file, SHT_DYNSYM, address);
}
