/* The site's slurm.conf, as `scontrol show config` gives it. Slurm is asked only once. */
#ifndef SRAY_SLURM_CONFIG_H
#define SRAY_SLURM_CONFIG_H

#include "util/strv.h"

/* The whole text, or "" if Slurm does not answer. A caller that gives `error` then gets its
 * complaint, to be freed, and may try again. */
const char *slurm_config(char **error) NEVER_NULL;

/* A key's value, to be freed; NULL if it has none. */
char *config_value(const char *config, const char *key);

/* Whether a key's list has the word, in any case. */
bool config_has(const char *config, const char *key, const char *word);

/* Whether Slurm's own commands authenticate with munge. */
bool config_has_munge(const char *config);

/* munged's socket, to be freed; NULL for the default. */
char *config_munge_socket(const char *config);

/* Whether it is a release such as "23.11", or later. */
bool config_is_at_least(const char *config, const char *release);

#endif
