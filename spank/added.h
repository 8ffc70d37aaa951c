/* sray lists the variables that it adds to a command's environment, each as NAME:DIGEST, so that
 * they can be told from the user's own and kept from where they do not belong. */
#ifndef SPANK_ADDED_H
#define SPANK_ADDED_H

#include <stdint.h>

#define ADDED_FOR_CLUSTER "SRAY_ADDED"   /* right on every node of this job */
#define ADDED_FOR_NODE "SRAY_ADDED_HERE" /* right on the command's node alone */

struct environment_access {
    const char *(*get)(void *environment, const char *name);
    void (*unset)(void *environment, const char *name);
};

uint32_t added_digest(const char *value);

/* Unsets one of the two lists, and those of its variables that the user has not changed since. */
void added_forget(const char *list_name, const struct environment_access *access,
                  void *environment);

/* The same, in this process's environment. */
void added_forget_own(const char *list_name);

#endif
