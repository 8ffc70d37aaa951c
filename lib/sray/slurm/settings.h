/* The options in force: a record from names to values that the option table has accepted. */
#ifndef SRAY_SLURM_SETTINGS_H
#define SRAY_SLURM_SETTINGS_H

#include "options.h"
#include "slurm/pattern.h"
#include "util/record.h"

/* Beside the options: whether Ray should outlive Slurm's SIGTERM; see lib/sigterm. */
#define SETTING_OUTLIVE_SIGTERM "outlive_sigterm"
/* And whether the nodes are those of a step, which may have only a part of its job's share. */
#define SETTING_IS_STEP "is_step"

json_t *settings_from(const struct options *options) NEVER_NULL;

/* The value, the table's fallback, or NULL. */
const char *setting(const json_t *settings, enum option_id id);

int64_t setting_count(const json_t *settings, enum option_id id, int64_t fallback);
int64_t setting_seconds(const json_t *settings, enum option_id id); /* 0 for never */
bool setting_switch(const json_t *settings, enum option_id id, bool fallback);
struct strv setting_words(const json_t *settings, enum option_id id);

/* A path made absolute, with ~ expanded, and in a folder's Slurm's patterns too. To be freed, or
 * NULL. setting_path takes the facts from pattern_facts_here. */
char *setting_path(const json_t *settings, enum option_id id, uint32_t job);
char *setting_folder(const json_t *settings, enum option_id id, const struct pattern_facts *facts);

#endif
