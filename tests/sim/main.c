/* sim --seeds N runs seeds 1 to N, and sim --seed S replays one with its trace. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/message.h"
#include "world.h"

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

static bool passes(uint64_t seed, FILE *trace_file, uint64_t *steps)
{
    int length = snprintf(last_words, sizeof(last_words),
                          "a crash or a hang; to replay it: make sim SEED=%" PRIu64 "\n", seed);

    last_words_length = length > 0 ? (size_t)length : 0;
    alarm(trace_file ? 0 : HUNG_AFTER_S);
    run_seed(seed, trace_file);

    bool has_passed = !world.broken;
    if (!has_passed)
        printf("%s; to replay it: make sim SEED=%" PRIu64 "\n", world.broken, seed);
    *steps += world.steps;
    world_clear();
    return has_passed;
}

int main(int argc, char **argv)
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
        failures += !passes(seed, is_replay ? stdout : NULL, &steps);
        count++;
    }
    printf("seeds: %" PRIu64 ", steps: %" PRIu64 ", failed: %" PRIu64 "\n", count, steps, failures);
    return failures > 0 || fflush(stdout) != 0 || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
