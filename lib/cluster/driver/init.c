/* cluster_init(), which chooses the provider. */
#include "cluster/activity.h"
#include "cluster/api/options.h"
#include "cluster/driver/driver.h"
#include "cluster/ray/provider.h"
#include "cluster/worker/worker.h"

#include <stdlib.h>

static long job_nodes(void)
{
    const char *text = getenv("SLURM_JOB_NUM_NODES");

    return text ? strtol(text, NULL, 10) : 0;
}

int cluster_init(const cluster_config_t *config, cluster_t **cluster)
{
    static const cluster_config_t defaults;
    const char *address = getenv("RAY_ADDRESS");
    struct driver *driver;

    cluster_serve();
    if (!cluster)
        return fail_null("cluster");
    *cluster = NULL;
    if (worker_is_serving())
        return fail(CLUSTER_ESTATE,
                    "a task cannot call cluster_init(); use cluster_task_cluster()");
    if (!config)
        config = &defaults;

    bool on_ray = !config->local && address && *address;
    if (!on_ray && !config->local && job_nodes() > 1)
        return fail(CLUSTER_ECLUSTER,
                    "this job has %ld nodes but no Ray cluster; submit it with --ray-cluster",
                    job_nodes());
    if (on_ray)
        activity_open(ACTIVITY_OF_DRIVER);

    int error = driver_new(on_ray, &driver);
    if (error)
        return error;
    driver->bind = !config->unbound;
    if ((error = launch_open(&driver->launch, config->worker_entry)) ||
        (error = on_ray ? ray_open(driver) : local_open(driver, config)))
        driver_teardown(driver);
    else if (!(error = driver_start(driver)))
        *cluster = &driver->cluster;
    return error;
}
