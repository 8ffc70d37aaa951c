/* Which network a cluster uses. */
#ifndef SRAY_HARDWARE_NETWORK_CHOICE_H
#define SRAY_HARDWARE_NETWORK_CHOICE_H

#include <jansson.h>

/* `reports` are hardware reports, the head's first, each with the node's "name" and the address
 * that it "reached_from" when it called the head. `iface` is the user's NAME or CIDR, or NULL.
 *
 * Returns the networks that all share, best first, as records of "subnet", "reason" (for people)
 * and "nodes": an "interface" and an "address" for each report. If there is none, the list is
 * empty and *error, to be freed, says why; otherwise *error is NULL. */
json_t *network_choices(const json_t *reports, const char *iface, char **error);

#endif
