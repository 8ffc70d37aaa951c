/* The provider for a Ray cluster. It asks the bridge for everything: see libcluster_bridge.py. */
#ifndef CLUSTER_RAY_PROVIDER_H
#define CLUSTER_RAY_PROVIDER_H

struct driver;

/* Even on failure, it may have set the provider, which must then be closed. */
int ray_open(struct driver *driver);

#endif
