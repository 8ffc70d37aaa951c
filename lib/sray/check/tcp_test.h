/* Latency and bandwidth over one TCP connection, in one direction. */
#ifndef SRAY_CHECK_TCP_TEST_H
#define SRAY_CHECK_TCP_TEST_H

#include <jansson.h>
#include <stdbool.h>

/* Puts "round_trip_ns" and "mbps" in `link`, or returns false with its "error" set. */
bool tcp_measure(int fd, json_t *link);

/* The other end. False if the test broke off. */
bool tcp_serve(int fd);

#endif
