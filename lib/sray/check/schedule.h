/* Who tests whom. In a round each node has at most one partner, so no test disturbs another, and
 * there are about log2(nodes) rounds. Each has two steps, one for each direction. */
#ifndef SRAY_CHECK_SCHEDULE_H
#define SRAY_CHECK_SCHEDULE_H

int schedule_steps(int nodes);

/* The node to which `node` sends in a step, or -1. A lone node sends to itself. */
int schedule_target(int nodes, int step, int node);

#endif
