/* The settings in slurm.conf that sray cannot work with, or works badly with. */
#ifndef SRAY_CLI_DOCTOR_SLURM_CONF_H
#define SRAY_CLI_DOCTOR_SLURM_CONF_H

#include "util/record.h"

/* `config` is as slurm/config.h has it. Adds a verdict only for what is wrong. */
void check_slurm_conf(json_t *verdicts, const char *config);

/* The same, for what contradicts the site's own `settings` of sray. */
void check_slurm_conf_against(json_t *verdicts, const char *config, const json_t *settings);

#endif
