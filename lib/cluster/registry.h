/* The program's functions. Once frozen, a name has the same index in every run of one build. */
#ifndef CLUSTER_REGISTRY_H
#define CLUSTER_REGISTRY_H

#include "cluster/resources.h"

enum {
    MAX_FUNCTIONS = 1 << 16 /* an actor's id holds its type's index */
};

enum role {
    ROLE_TASK,
    ROLE_CONSTRUCTOR,
    ROLE_METHOD
};

struct function {
    char type[NAME_SIZE]; /* of the actor, for a method; otherwise "" */
    char name[NAME_SIZE];
    enum role role;
    cluster_fn run;
    void (*destroy)(void *state);
    void *user;
};

/* Its name, or "type.name" for a method. */
void function_full_name(const struct function *function, char name[static 2 * NAME_SIZE]);

/* Ends registration. The calls below need this first, and then need no lock. */
void registry_freeze(void);

int registry_find(enum role role, const char *type, const char *name, uint32_t *index);
/* NULL if there is no such function. */
const struct function *registry_at(uint32_t index);
/* The task behind cluster_exec(), which comes after the program's own, and has no `run`. */
uint32_t registry_exec_index(void);

/* Differs between builds of the program, and between sets of functions. */
uint64_t registry_fingerprint(void);

#endif
