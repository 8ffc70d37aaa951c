/* CLUSTER_TRACE: the scheduler's observations, as a JSON array in the Trace Event format. */
#ifndef CLUSTER_TRACE_H
#define CLUSTER_TRACE_H

#include "cluster/sched/observation.h"

struct trace;

/* `trace` is NULL if none is asked for. */
int trace_open(struct trace **trace, int64_t now);
/* These accept NULL. A trace that cannot be written says so once on stderr, and ends. */
void trace_write(struct trace *trace, const struct observation *observation);
void trace_flush(struct trace *trace);
void trace_close(struct trace *trace);

#endif
