/* Ray's log files on this node. */
#ifndef SRAY_RAY_LOG_FILES_H
#define SRAY_RAY_LOG_FILES_H

#include "util/strv.h"

/* Of a longer file only the end is kept, which is where a failure shows. */
enum {
    LOG_KEPT_MAX = 16 << 20
};

/* Those that are not empty, by their names below Ray's log folder, such as "raylet.out". */
struct strv log_files_list(const char *job_folder);
char *log_file_path(const char *job_folder, const char *name) NEVER_NULL;

/* The same once Ray has ended, with the stacks that its processes had then, if any was at work.
 * `destination` is the node's folder of logs. */
struct strv log_files_to_keep(const char *job_folder, const char *destination);

/* Opens a file for reading, at most `kept` bytes before its end; or returns -1. */
int log_file_open(const char *job_folder, const char *name, long kept);

/* Adds to destination/name, or with `first` starts it anew. Returns 0, or -1 with errno set. */
int log_file_store(const char *destination, const char *name, bool first, const void *data,
                   size_t size);

/* Copies all that it can. */
void log_files_copy(const char *job_folder, const char *destination);

#endif
