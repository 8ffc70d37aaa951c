/* Paths and folders. Calls that return int give 0, or -1 with errno set. */
#ifndef UTIL_FILES_H
#define UTIL_FILES_H

#include <stdint.h>
#include <sys/types.h>

#include "util/strv.h"

/* These three return text to be freed. path_absolute expands a leading ~, and resolves no link. */
char *path_absolute(const char *path) NEVER_NULL;
char *path_parent(const char *path) NEVER_NULL;
char *path_read_link(const char *path);

const char *path_leaf(const char *path) NEVER_NULL;
bool is_folder(const char *path);
bool is_plain_file(const char *path);
bool is_same_file(const char *first, const char *second);
bool is_in_memory(const char *path);

/* Whether another user put it, or anything on the way to it, in a folder such as /tmp. */
bool is_planted(const char *path);
bool is_below_planted(const char *path);

/* The names in a folder, sorted, without . and ..; none if it cannot be read. */
struct strv list_folder(const char *path);

/* The bytes in all the files below a folder, and the room that is left on its file system. */
int64_t tree_size(const char *path);
int64_t free_space(const char *path);

/* Makes a folder and its missing parents. */
int make_folders(const char *path, mode_t mode);

/* Follows no link, and stays on one file system. A missing path is no error. */
int remove_tree(const char *path);

#endif
