#include "cluster/worker/backtrace.h"

#include "cluster/program.h"
#include "cluster/worker/runtimes.h"
#include "util/elf_file.h"
#include "util/io.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    HANDLER_FRAMES = 2, /* the handler's own, and the kernel's */
    HANDLER_STACK = 64 << 10
};

static struct backtrace *record;
static pid_t owner; /* a child that a task forks shares the record, and must leave it alone */
static atomic_flag is_taken = ATOMIC_FLAG_INIT;
static struct sigaction earlier[NSIG];

void backtrace_prepare(void)
{
    void *frame;

    (void)backtrace(&frame, 1); /* with no unwinder, a crash only has no frames */
}

static void locate(const char *code, struct code_place *place)
{
    struct link_map *object;
    Dl_info info;

    *place = (struct code_place){(uintptr_t)code, "?"};
    if (!dladdr1(code, &info, (void **)&object, RTLD_DL_LINKMAP))
        return;
    place->address -= object->l_addr;
    place->file[0] = '\0';
    strncat(place->file, object->l_name, sizeof place->file - 1);
}

/* The last frame is ours. A return address may already be past the end of its function. */
static void record_frames(char *const *frames, int count, int number)
{
    for (int i = 0; i < count - 1; i++)
        locate(frames[i] - (i > 0), &record->frames[i]);
    record->count = count > 0 ? (unsigned)count - 1 : 0;
    record->signal = number;
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    char *frames[HANDLER_FRAMES + BACKTRACE_FRAMES + 1];
    int saved_errno = errno;

    (void)context;
    if (getpid() == owner && !atomic_flag_test_and_set(&is_taken))
        record_frames(frames + HANDLER_FRAMES,
                      backtrace((void **)frames, sizeof frames / sizeof *frames) - HANDLER_FRAMES,
                      number);

    /* The threads of a loop often crash together, and the first needs time to finish. */
    for (int i = 0; i < 1000 && getpid() == owner && !record->signal; i++)
        (void)nanosleep(&(struct timespec){0, 1000000}, NULL);

    /* A fault happens again by itself. Neither call can fail with this number. */
    (void)sigaction(number, &earlier[number], NULL);
    if (info->si_code <= 0)
        (void)raise(number);
    errno = saved_errno;
}

/* A worker that cannot have a handler only gives no backtrace. */
void backtrace_catch_crashes(struct backtrace *into)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    static char spare_stack[HANDLER_STACK]; /* for when the task has used up its own */
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    stack_t stack;

    record = into;
    record->signal = 0;
    owner = getpid();
    atomic_flag_clear(&is_taken);
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        (void)sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        struct sigaction old;

        if (sigaction(crashes[i], &action, &old) == 0 && old.sa_sigaction != on_crash)
            earlier[crashes[i]] = old;
    }
}

static void print_name(const char *path, uintptr_t address, FILE *stream)
{
    struct stat status = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    void *bytes = fd < 0 || fstat(fd, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    struct elf_file file = {bytes, bytes == MAP_FAILED ? 0 : (size_t)status.st_size};
    const char *name = elf_function_at(&file, address);
    char *readable = name ? runtimes_demangle(name) : NULL;

    (void)fprintf(stream, "%.200s", readable ? readable : name ? name : "??");
    free(readable);
    if (bytes != MAP_FAILED)
        (void)munmap(bytes, file.size);
    close_fd(&fd);
}

void backtrace_print(const struct backtrace *backtrace, FILE *stream)
{
    for (unsigned i = 0; i < backtrace->count && i < BACKTRACE_FRAMES; i++) {
        const struct code_place *frame = &backtrace->frames[i];
        const char *file = frame->file;

        if (!memchr(file, '\0', sizeof frame->file))
            return;
        (void)fprintf(stream, "\n  #%u ", i);
        print_name(*file ? file : OWN_PROGRAM, frame->address, stream);
        (void)fprintf(stream, " (%s+0x%jx)", *file ? basename(file) : program_invocation_short_name,
                      (uintmax_t)frame->address);
    }
}
