/* --ray-join, for a job that may not have started yet. */
#ifndef SRAY_CLI_JOIN_H
#define SRAY_CLI_JOIN_H

#include "proto/locate.h"
#include "server/plan.h"

/* `sray _queued JOB`, for the plugin: succeeds if the job is this user's and may yet start. */
int queued_main(int argc, char **argv);

/* Calls the cluster to join, and waits for it if its job is starting. If that job is still queued,
 * puts this one back in the queue and exits. Dies with the reason if neither works. */
struct finding join_await_cluster(const struct plan *plan);

#endif
