#include "runner.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/message.h"

enum {
    FAILURES_SHOWN = 10,
    HUNG_AFTER_S = 120
};

static char last_words[128];
static size_t last_words_length;

/* A crash or an endless loop names its seed too. */
static void on_fatal_signal(int number)
{
    (void)!write(STDERR_FILENO, last_words,
                 last_words_length); /* there is nowhere else to say it */
    _exit(128 + number);
}

static bool passes(const char *target, seed_fn *run, uint64_t seed, FILE *trace, uint64_t *steps)
{
    int length =
        snprintf(last_words, sizeof(last_words),
                 "a crash or a hang; to replay it: make %s SEED=%" PRIu64 "\n", target, seed);

    last_words_length = length > 0 ? (size_t)length : 0;
    alarm(trace ? 0 : HUNG_AFTER_S);

    const char *broken = run(seed, trace, steps);
    if (broken)
        printf("%s; to replay it: make %s SEED=%" PRIu64 "\n", broken, target, seed);
    return !broken;
}

int run_seeds(int argc, char **argv, const char *target, seed_fn *run)
{
    bool is_replay = argc == 3 && strcmp(argv[1], "--seed") == 0;
    uint64_t last = 0, count = 0, failures = 0, steps = 0;
    char *end = NULL;

    if (is_replay || (argc == 3 && strcmp(argv[1], "--seeds") == 0))
        last = strtoull(argv[2], &end, 10);
    if (last == 0 || last > INT64_MAX || *end)
        die_usage("usage: sim --seeds COUNT | --seed SEED, with a number from 1");
    if (setvbuf(stdout, NULL, _IOLBF, 0) != 0 || signal(SIGSEGV, on_fatal_signal) == SIG_ERR ||
        signal(SIGABRT, on_fatal_signal) == SIG_ERR || signal(SIGALRM, on_fatal_signal) == SIG_ERR)
        die("cannot set up: %s", strerror(errno));

    for (uint64_t seed = is_replay ? last : 1; seed <= last && failures < FAILURES_SHOWN; seed++) {
        failures += !passes(target, run, seed, is_replay ? stdout : NULL, &steps);
        count++;
    }
    printf("seeds: %" PRIu64 ", steps: %" PRIu64 ", failed: %" PRIu64 "\n", count, steps, failures);
    return failures > 0 || fflush(stdout) != 0 || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
