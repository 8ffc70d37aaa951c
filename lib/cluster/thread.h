#ifndef CLUSTER_THREAD_H
#define CLUSTER_THREAD_H

#include <pthread.h>

/* Starts a thread that takes no signals, which are for the program's own threads. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *data);

#endif
