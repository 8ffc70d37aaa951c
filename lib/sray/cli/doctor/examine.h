/* The doctor's examinations, which gather facts and add the verdicts on them to a list. */
#ifndef SRAY_CLI_DOCTOR_EXAMINE_H
#define SRAY_CLI_DOCTOR_EXAMINE_H

#include "cli/doctor/verdicts.h"

/* Slurm and the plugin, as this host sees them. Returns the site's settings. */
json_t *examine_site(json_t *verdicts) NEVER_NULL;

/* This host. `order` is a record of "settings", "directory", "python" (none if Ray is behind a
 * launcher or a setup file), "job" (0 outside one) and perhaps "marker", a new file in the
 * directory. */
void examine_node(json_t *verdicts, const json_t *order);

#endif
