/* Where the client hook is installed, and how a Python finds it. Its code is in ray/hook. */
#ifndef SRAY_RAY_HOOK_H
#define SRAY_RAY_HOOK_H

#include "util/strv.h"

/* The entries for PYTHONPATH. The hook does nothing in a process without this variable. */
#define VARIABLE_HOOK "SRAY_HOOK"

/* Why the hook cannot be used, to be freed; or NULL. */
char *hook_problem(void);

const char *hook_python_path(void) NEVER_NULL;

/* Whether a process should have the hook, but its PYTHONPATH has been replaced. */
bool hook_was_dropped(const struct strv *env);

/* The hook's files, with commas between, to be freed. */
char *hook_files(void) NEVER_NULL;

#endif
