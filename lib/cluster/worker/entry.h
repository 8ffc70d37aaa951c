#ifndef CLUSTER_ENTRY_H
#define CLUSTER_ENTRY_H

/* `setting` is the value of ENV_ENTRY. */
_Noreturn void entry_serve(const char *setting);

#endif
