#include "slurm/pattern.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "util/env.h"

/* What Slurm writes for %a outside an array, so the folder matches the job's output file. */
#define NO_ARRAY_TASK UINT32_C(4294967294)

enum {
    LONGEST_NAME = 200 /* leaves room for ids within NAME_MAX */
};

struct pattern_facts pattern_facts_here(uint32_t job)
{
    static char host[HOST_NAME_MAX + 1] = "localhost";

    (void)gethostname(host, sizeof(host) - 1); /* or the fallback stays */
    struct pattern_facts facts = {.job = job, .step = NO_STEP, .user = user_name(), .node = host};
    if (job) {
        facts.restarts = (uint32_t)getenv_number("SLURM_RESTART_COUNT", 0);
        facts.node = getenv_or("SLURMD_NODENAME", host);
        facts.node_number = (uint32_t)getenv_number("SLURM_NODEID", 0);
        facts.job_name = getenv_or("SLURM_JOB_NAME", NULL);
        facts.sluid = getenv_or("SLURM_JOB_SLUID", NULL);
    }
    return facts;
}

/* A job's name is any text; sbatch's default is the script's, and people give it paths. */
static void append_name(char **text, const char *name)
{
    size_t length = strnlen(name, LONGEST_NAME);

    while (length > LONGEST_NAME - MB_LEN_MAX && (name[length] & 0xc0) == 0x80)
        length--; /* not within a character of UTF-8 */

    bool is_dots = strspn(name, ".") >= length;
    for (size_t i = 0; i < length; i++) {
        bool is_odd = is_dots || name[i] == '/' || iscntrl((unsigned char)name[i]);

        append(text, "%c", is_odd ? '_' : name[i]);
    }
    if (length == 0)
        append(text, "_");
}

static int64_t number_for(char letter, const struct pattern_facts *facts)
{
    uint32_t array_task = facts->array_job ? facts->array_task : NO_ARRAY_TASK;

    switch (letter) {
    case 'A':
        return facts->array_job ? facts->array_job : facts->job;
    case 'a':
        return array_task;
    case 'b':
        return array_task % 10;
    case 'n':
    case 't': /* each node has one agent */
        return facts->node_number;
    case 'r':
        return facts->restarts;
    case 's':
        return facts->step;
    default:
        return facts->job;
    }
}

static void append_code(char **text, struct pattern_code code, const struct pattern_facts *facts)
{
    if (code.letter == '%')
        append(text, "%%");
    else if (code.letter == 'u')
        append(text, "%s", facts->user);
    else if (code.letter == 'N')
        append_name(text, facts->node);
    else if (code.letter == 'x')
        append_name(text, facts->job_name ? facts->job_name : "sray");
    else if (code.letter == 'S') /* a Slurm with no SLUIDs leaves it as it is */
        append_name(text, facts->sluid ? facts->sluid : "%S");
    else if (code.letter == 's' && facts->step < 0)
        append(text, "batch");
    else
        append(text, "%0*" PRId64, code.width, number_for(code.letter, facts));
    if (code.letter == 'J' && facts->step >= 0)
        append(text, ".%" PRId64, facts->step);
}

char *pattern_expand(const char *pattern, const struct pattern_facts *facts)
{
    /* Or a name that starts with ~ would be taken for a home. */
    char *text = copy(*pattern == '%' ? "./" : "");
    struct pattern_code code;

    while (*pattern) {
        if (take_pattern_code(&pattern, &code))
            append_code(&text, code, facts);
        else
            append(&text, "%c", *pattern++);
    }
    return text;
}
