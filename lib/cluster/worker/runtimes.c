#include "cluster/worker/runtimes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

typedef void terminate_fn(void);

static struct {
    struct crash_report *report;
    pid_t owner; /* of the report, which a child that a task forks shares */
    void (*flush_units)(const int *unit);
    void *(*flush_stream)(void *stream);
    void *streams[2];
    const void *(*thrown_type)(void);
    terminate_fn *earlier_terminate;
} runtimes;

/* POSIX lets a pointer to a function be filled in as one to an object. */
#define FIND(pointer, name) (*(void **)&(pointer) = dlsym(RTLD_DEFAULT, name))

void runtimes_flush(void)
{
    if (runtimes.flush_units)
        runtimes.flush_units(NULL); /* all of them */
    for (size_t i = 0; runtimes.flush_stream && i < 2; i++) {
        /* A stream that no file of the program includes has never been constructed. */
        if (runtimes.streams[i] && *(void **)runtimes.streams[i])
            (void)runtimes.flush_stream(runtimes.streams[i]); /* it returns the stream */
    }
}

/* Only C++ can ask an exception what it is. Its own handler does, and prints that to stderr. */
static void on_terminate(void)
{
    bool is_ours = getpid() == runtimes.owner && runtimes.thrown_type();
    FILE *note = is_ours ? fmemopen(runtimes.report->note, NOTE_SIZE, "w") : NULL;

    if (note && setvbuf(note, NULL, _IONBF, 0) == 0) {
        runtimes.report->cause = DEATH_THREW;
        stderr = note;
        runtimes_flush();
    }
    runtimes.earlier_terminate();
    abort();
}

void runtimes_attach(struct crash_report *report)
{
    terminate_fn *(*set_terminate)(terminate_fn *);

    runtimes.report = report;
    runtimes.owner = getpid();
    FIND(runtimes.flush_units, "_gfortran_flush_i4");
    FIND(runtimes.flush_stream, "_ZNSo5flushEv");
    FIND(runtimes.streams[0], "_ZSt4cout");
    FIND(runtimes.streams[1], "_ZSt4clog");
    if (FIND(set_terminate, "_ZSt13set_terminatePFvvE") &&
        FIND(runtimes.thrown_type, "__cxa_current_exception_type"))
        runtimes.earlier_terminate = set_terminate(on_terminate);
    (void)dlerror(); /* or the program would find our failures there */
}

char *runtimes_demangle(const char *name)
{
    char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);
    int status;

    /* It would take a short C name, such as "f", for that of a type. */
    return strncmp(name, "_Z", 2) == 0 && FIND(demangle, "__cxa_demangle")
               ? demangle(name, NULL, NULL, &status)
               : NULL;
}
