/* What the running program knows of itself, in order to be run again as a worker. */
#ifndef CLUSTER_PROGRAM_H
#define CLUSTER_PROGRAM_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define OWN_PROGRAM "/proc/self/exe"

/* A path by which any process of this user's on this machine can run this very program. */
void program_path(char path[static PATH_MAX]);

/* Mixes in the build id of the program or library that holds this code, and its place there. */
uint64_t program_hash_code(uint64_t hash, uintptr_t code);

/* The arguments that the program began with, each ended by a NUL; or NULL, with errno set. */
const char *program_command_line(size_t *size);
/* The same as an argv, in one allocation for the caller to free. */
char **program_arguments(void);
/* Makes such an argv of any words that are each ended by a NUL. */
char **split_words(const char *line, size_t size);

#endif
