/* sray's processes authenticate as the site's Slurm does: with munge if it does, and otherwise with
 * keys that Slurm carries. */
#ifndef SRAY_SLURM_AUTH_H
#define SRAY_SLURM_AUTH_H

#include "proto/locate.h"

/* Points this process and its children at the site's munged. False if the site has none. */
bool auth_follow_site(void);

/* The same, but dies unless munged works; with no munge, chooses this leader's key. */
void auth_prepare_leader(void);

/* Has a step on each of `nodes`, as in slurm/job.h, ask for the keys there. Returns why none came,
 * to be freed; or NULL. */
char *auth_fetch_keys(const json_t *nodes, const struct strv *ids);

/* `sray _keys ID...` is that step. */
int keys_main(int argc, char **argv);

#endif
