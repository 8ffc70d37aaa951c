#ifndef UTIL_EXIT_STATUS_H
#define UTIL_EXIT_STATUS_H

enum {
    EXIT_CLUSTER_FAILED = 125
};

#endif
