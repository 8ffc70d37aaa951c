#include "cluster/thread.h"

#include "cluster/error.h"

#include <errno.h>
#include <signal.h>

int thread_start(pthread_t *thread, void *(*run)(void *), void *data)
{
    sigset_t all, previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, NULL, run, data);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!error) /* `sray stack` leaves such threads out; without /proc they only show too */
        (void)pthread_setname_np(*thread, "libcluster");
    errno = error;
    return error ? fail_system("start a thread") : 0;
}
