/* The site's keys in plugstack.conf, for when sray was not started by the plugin. */
#ifndef SRAY_SLURM_SITE_H
#define SRAY_SLURM_SITE_H

#include "options.h"
#include "util/strv.h"

/* The words of spank_ray.so's line, from its path on, following includes. Perhaps none. */
struct strv site_plugin_line(const char *plugstack);

/* The path of this Slurm's plugstack.conf, to be freed; NULL if Slurm does not answer. */
char *site_plugstack_path(void);

/* Adds the keys to `options`. Dies on one that is not valid. */
void site_read_keys(struct options *options);

/* Dies unless each of a list of partitions is in `allowed`, which is NULL for all. */
void site_require_partitions(const char *allowed, const char *partitions);

#endif
