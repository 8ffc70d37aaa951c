/* Latency, bandwidth and integrity of RDMA, port by port, arranged over the TCP connection `fd`.
 * `ports` are this node's from fabric_best_ports, and `address` is its address in the cluster. */
#ifndef SRAY_CHECK_RDMA_TEST_H
#define SRAY_CHECK_RDMA_TEST_H

#include <jansson.h>

/* Puts the worst port's "rdma_round_trip_ns", "rdma_mbps" and "rdma_device" in `link`, or an
 * "rdma_error"; or nothing, if the two nodes have no fabric in common that can be tested. */
void rdma_measure(int fd, const json_t *ports, const char *address, json_t *link);

/* The other end. It returns when the connection closes. */
void rdma_serve(int fd, const json_t *ports, const char *address);

#endif
