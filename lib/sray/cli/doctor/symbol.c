#include "cli/doctor/symbol.h"

#include <link.h>
#include <string.h>

#include "util/memory.h"

struct image {
    const char *bytes;
    size_t size;
    ElfW(Ehdr) header;
};

static bool take(const struct image *image, uint64_t offset, void *into, size_t size)
{
    if (offset > image->size || size > image->size - offset)
        return false;
    memcpy(into, image->bytes + offset, size);
    return true;
}

static bool take_section(const struct image *image, size_t index, ElfW(Shdr) * section)
{
    return index < image->header.e_shnum &&
           take(image, image->header.e_shoff + index * sizeof(*section), section, sizeof(*section));
}

static bool find(const struct image *image, const ElfW(Shdr) * table, const char *name,
                 ElfW(Sym) * symbol)
{
    size_t size = strlen(name) + 1;
    AUTO_FREE char *seen = allocate(size);
    ElfW(Shdr) names;

    if (!take_section(image, table->sh_link, &names))
        return false;
    for (uint64_t at = 0; at < table->sh_size; at += sizeof(*symbol)) {
        if (!take(image, table->sh_offset + at, symbol, sizeof(*symbol)))
            return false;
        if (take(image, names.sh_offset + symbol->st_name, seen, size) &&
            memcmp(seen, name, size) == 0)
            return symbol->st_shndx != SHN_UNDEF;
    }
    return false;
}

bool symbol_read(const void *bytes, size_t size, const char *name, uint32_t *value)
{
    struct image image = {.bytes = bytes, .size = size};
    ElfW(Shdr) table, home;
    ElfW(Sym) symbol;

    if (!take(&image, 0, &image.header, sizeof(image.header)) ||
        memcmp(image.header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; take_section(&image, i, &table); i++) {
        if (table.sh_type == SHT_DYNSYM && find(&image, &table, name, &symbol)) {
            return take_section(&image, symbol.st_shndx, &home) &&
                   take(&image, home.sh_offset + symbol.st_value - home.sh_addr, value,
                        sizeof(*value));
        }
    }
    return false;
}
