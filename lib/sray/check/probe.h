/* The part of the network check that runs on each node. srun carries its orders, which are the
 * same for all, on stdin, and its answers on stdout, so they do not depend on the network tested.
 *
 *   probe: {"name", "port", "key", "rdma_kind", "rdma_ports"}
 *   check: {"roster": [{"address", "port", "key"}]}, with no key for a node that did not answer
 *   check: {"step"}, for each step of the schedule
 *   probe: {"name", "step", ...what it measured}, if it sends in that step
 */
#ifndef SRAY_CHECK_PROBE_H
#define SRAY_CHECK_PROBE_H

/* Serves until stdin ends. */
void probe_run(const char *name);

#endif
