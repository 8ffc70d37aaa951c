/* The variables that steer Gloo, NCCL, RCCL and libfabric to the chosen network. */
#ifndef SRAY_HARDWARE_NETWORK_DEFAULTS_H
#define SRAY_HARDWARE_NETWORK_DEFAULTS_H

#include <jansson.h>

#include "util/strv.h"

/* NAME=VALUE for the node of a hardware report, leaving out what `settings` decides. */
struct strv network_defaults(const json_t *report, const char *interface,
                             const struct strv *settings);

/* `env`, and what NCCL or RCCL would add to it from the user's file and the site's in `etc`. */
struct strv network_settings(const struct strv *env, const char *etc);

#endif
