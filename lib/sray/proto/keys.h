/* Where Slurm does not use munge, each leader makes a key. It reaches the owner's other processes
 * through Slurm, in a step's environment or output, or on one node through a Unix socket.
 *
 * A key's first KEY_ID_LENGTH characters are its public name. */
#ifndef SRAY_PROTO_KEYS_H
#define SRAY_PROTO_KEYS_H

enum {
    KEY_ID_LENGTH = 12
};

/* Keys with commas between them. What is not a key is left out. */
void keys_add(const char *list);

/* All that this process has, in that form, to be freed; NULL unless it is a leader with a key. */
char *keys_list(void);

/* Takes those that the plugin or the leader has put in the environment, and removes them there. */
void keys_take_from_environment(void);

/* The key with which this process answers callers, or NULL if it uses munge. keys_choose_own takes
 * the one that the step's other tasks have, or else makes one. */
const char *keys_own(void);
void keys_choose_own(void);

/* From this process, or from another of the owner's on this node; or NULL. */
const char *keys_find(const char *id);

/* From now on, gives its keys to the owner's processes on this node that ask. */
void keys_share(void);

#endif
