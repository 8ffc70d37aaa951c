#include "cluster/error.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MESSAGE_SIZE = 1024, /* programs rely on it: cluster_error(3) */
    KEPT_END = 384
};

static _Thread_local char last_error[MESSAGE_SIZE];

/* A traceback, or what a program wrote to stderr, says the most at its end. */
__attribute__((format(printf, 2, 0))) static void keep_end(char *message, const char *format,
                                                           va_list arguments)
{
    static const char gap[] = " [...] ";
    char *whole, *end = message + MESSAGE_SIZE - 1 - KEPT_END;
    int length = vasprintf(&whole, format, arguments);

    if (length < 0)
        return;
    memcpy(end - (sizeof gap - 1), gap, sizeof gap - 1);
    memcpy(end, whole + length - KEPT_END, KEPT_END);
    free(whole);
}

void error_set(const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments, again;

    va_start(arguments, format);
    va_copy(again, arguments);

    int length = vsnprintf(message, sizeof message, format, arguments);
    if (length < 0)
        message[0] = '\0';
    if (length >= MESSAGE_SIZE)
        keep_end(message, format, again);
    va_end(again);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

void error_set_errno(const char *action)
{
    char buffer[128];

    error_set("cannot %s: %s%s", action, strerror_r(errno, buffer, sizeof buffer),
              errno == EMFILE ? "; raise `ulimit -n`" : "");
}

int check_name(const char *name, const char *what)
{
    if (!name || !*name)
        return fail(CLUSTER_EINVAL, "the %s name is %s", what, name ? "empty" : "NULL");
    if (strnlen(name, CLUSTER_MAX_NAME + 1) > CLUSTER_MAX_NAME)
        return fail(CLUSTER_ETOOBIG, "the %s name '%.32s...' is over %d bytes", what, name,
                    CLUSTER_MAX_NAME);
    return 0;
}

const char *signal_name(int number)
{
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),
    };
#undef NAMED
    bool known = (size_t)number < sizeof names / sizeof *names && names[number];

    return known ? names[number] : "a signal";
}

const char *cluster_last_error(void)
{
    return last_error;
}

const char *cluster_strerror(int code)
{
    static const char *const texts[] = {
        [0] = "success",
        [-CLUSTER_EINVAL] = "invalid argument",
        [-CLUSTER_ENOMEM] = "out of memory",
        [-CLUSTER_ENOENT] = "no such function or actor",
        [-CLUSTER_EEXIST] = "name already registered",
        [-CLUSTER_ETOOBIG] = "too large",
        [-CLUSTER_ESTATE] = "not allowed here or now",
        [-CLUSTER_ETIMEDOUT] = "timed out",
        [-CLUSTER_ECANCELED] = "cancelled",
        [-CLUSTER_ETASK] = "the task failed",
        [-CLUSTER_ECRASHED] = "the worker died",
        [-CLUSTER_EINPUT] = "an input failed",
        [-CLUSTER_ERESOURCES] = "no node has the resources",
        [-CLUSTER_EACTOR] = "the actor is dead",
        [-CLUSTER_EWORKER] = "workers cannot start",
        [-CLUSTER_ECLUSTER] = "no Ray cluster",
        [-CLUSTER_ESYSTEM] = "a system call failed",
        [-CLUSTER_EEXPIRED] = "the task ran past its time-out",
    };

    if (code > 0 || code <= -(int)(sizeof texts / sizeof *texts))
        return "unknown error";
    return texts[-code];
}
