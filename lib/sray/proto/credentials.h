/* The owner's word for a statement: a munge credential that only the owner can read or, with a key
 * of keys.h, the statement's HMAC. Errors are for the caller to free. */
#ifndef SRAY_PROTO_CREDENTIALS_H
#define SRAY_PROTO_CREDENTIALS_H

/* For sray's processes below one that has asked Slurm where munged is. */
#define VARIABLE_MUNGE_SOCKET "SRAY_MUNGE_SOCKET"

/* To be freed; or NULL, with *error set. */
char *credential_make(const char *key, const char *statement, char **error);

/* Why it is not the owner's word for the statement, or NULL if it is. */
char *credential_check(const char *key, const char *statement, const char *credential);

/* NULL if this host can make munge's credentials; otherwise why not. */
char *munge_problem(void);

/* Dies if it cannot. `host` is this one's name, for the message. */
void munge_require(const char *host);

#endif
