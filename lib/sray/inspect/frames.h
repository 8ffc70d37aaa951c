/* Reads stacks from the tools that print them. A stack is a list of frames, the innermost first. */
#ifndef SRAY_INSPECT_FRAMES_H
#define SRAY_INSPECT_FRAMES_H

#include "util/record.h"

/* Both return a record of "threads", and "rank" if the process has one. Each thread has "frames",
 * and "tid" if that is known; the main one has "is_main". Threads that only serve Ray are left out.
 * A dump is what ray/hook/_sray_stacks.py writes, and only the first in the text is read. */
json_t *frames_from_dump(const char *text) NEVER_NULL;
json_t *frames_from_py_spy(const char *json, int64_t pid); /* NULL if it is not py-spy's answer */

/* Of one thread, from `eu-stack -m -s`. In a Python they end where the interpreter begins, and
 * Ray's own are left out. */
struct strv frames_from_eu_stack(const struct strv *lines, bool is_python);

#endif
