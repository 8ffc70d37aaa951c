#ifndef SRAY_AGENT_SPILL_H
#define SRAY_AGENT_SPILL_H

/* The first of the usual scratch folders that is on a disk and writable, to be freed; or NULL.
 * Spilling to memory would only move the shortage. */
char *spill_default_parent(const char *tmpdir);

#endif
