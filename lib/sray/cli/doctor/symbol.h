#ifndef SRAY_CLI_DOCTOR_SYMBOL_H
#define SRAY_CLI_DOCTOR_SYMBOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The value of an exported uint32_t, from the bytes of a shared object for this kind of machine.
 * dlopen will not do for a plugin, which needs Slurm's symbols to load. */
bool symbol_read(const void *bytes, size_t size, const char *name, uint32_t *value);

#endif
