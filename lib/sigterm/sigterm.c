/* Preloaded into Ray's processes where Slurm preempts jobs. A grace time starts with SIGTERM to
 * every process of a step, which would end Ray just when it should finish its work. This drops a
 * SIGTERM that another user sent, and so Slurm's, and passes on any other as the program asked.
 *
 * Slurm ends a job with SIGKILL in the end, and sray's agent ends Ray before that. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int (*real_sigaction)(int, const struct sigaction *, struct sigaction *);
static sighandler_t (*real_signal)(int, sighandler_t);
static struct sigaction programs; /* what the program believes that SIGTERM does */
static pid_t owner;               /* of `programs`, which a child of vfork must not change */

static void filter(int number, siginfo_t *info, void *context)
{
    struct sigaction action = programs;

    if (info->si_code == SI_USER && info->si_uid != getuid())
        return;
    if (action.sa_flags & SA_RESETHAND)
        programs.sa_handler = SIG_DFL;
    if (action.sa_handler == SIG_DFL) {
        if (real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL) < 0 ||
            raise(number) != 0)
            _exit(128 + number);
    } else if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(number, info, context);
    } else if (action.sa_handler != SIG_IGN) {
        action.sa_handler(number);
    }
}

static int install(const struct sigaction *wanted)
{
    struct sigaction action = *wanted;

    programs = *wanted;
    if (wanted->sa_handler != SIG_IGN) { /* which must stay as it is, to be inherited */
        action.sa_sigaction = filter;
        action.sa_flags &= (int)~SA_RESETHAND;
        action.sa_flags |= SA_SIGINFO | (wanted->sa_handler == SIG_DFL ? SA_RESTART : 0);
    }
    return real_sigaction(SIGTERM, &action, NULL);
}

static void take_ownership(void)
{
    owner = getpid();
}

/* Another library's constructor may call the two functions below before this has run. A job that a
 * task submits inherits LD_PRELOAD, and must not be changed. */
__attribute__((constructor)) static void set_up(void)
{
    if (real_sigaction)
        return;

    const char *meant = getenv("SRAY_SIGTERM_JOB"), *job = getenv("SLURM_JOB_ID");
    struct sigaction inherited;
    *(void **)&real_signal = dlsym(RTLD_NEXT, "signal");
    *(void **)&real_sigaction = dlsym(RTLD_NEXT, "sigaction");
    if (!real_signal || !real_sigaction)
        abort();
    if (meant && job && strcmp(meant, job) == 0 && real_sigaction(SIGTERM, NULL, &inherited) == 0 &&
        pthread_atfork(NULL, NULL, take_ownership) == 0 && install(&inherited) == 0)
        take_ownership();
}

/* If this fails, the raylet's children get all that it has itself. */
__attribute__((constructor)) static void choose_childrens_preload(void)
{
    const char *libraries = getenv("SRAY_CHILDRENS_PRELOAD");

    if (libraries && setenv("LD_PRELOAD", libraries, 1) == 0)
        (void)unsetenv("SRAY_CHILDRENS_PRELOAD");
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    set_up();
    if (number != SIGTERM || owner != getpid())
        return real_sigaction(number, action, old);

    struct sigaction before = programs;
    int result = action ? install(action) : 0;
    if (old)
        *old = before;
    return result;
}

sighandler_t signal(int number, sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;

    set_up();
    if (number != SIGTERM || owner != getpid())
        return real_signal(number, handler);
    return sigaction(number, &action, &old) < 0 ? SIG_ERR : old.sa_handler;
}
