/* A user's flags for sbatch, in one spelling: each is a word --NAME or --NAME=VALUE. */
#ifndef SRAY_SLURM_SBATCH_FLAGS_H
#define SRAY_SLURM_SBATCH_FLAGS_H

#include "util/strv.h"

/* Adds the flags among `words`, which end with NULL. Returns why they will not do for a pool, to be
 * freed, or NULL. What it does not know is left for sbatch to judge. */
char *sbatch_flags_read(char *const *words, struct strv *flags);

/* The value of the last flag with that name, which may have been shortened; "" if it has no value,
 * and NULL if there is no such flag. */
const char *sbatch_flag(const struct strv *flags, const char *name);

#endif
