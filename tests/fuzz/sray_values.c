/* What a parser of values takes is within its range, words survive quoting, and a job's name stays
 * within its folder. */
#include "sray_fuzz.h"

#include <limits.h>

#include "slurm/pattern.h"
#include "values.h"

static bool split(const char *text, struct strv *words)
{
    AUTO_FREE char *block = allocate(strlen(text) + 1);
    size_t size;

    if (!parse_words(text, block, &size))
        return false;
    *words = strv_unpack(block, size);
    return true;
}

static void use_as_pattern_and_name(const char *text)
{
    struct pattern_facts facts = {.user = "u", .node = "n", .job_name = text};
    AUTO_FREE char *any = pattern_expand(text, &facts), *name = pattern_expand("/%x", &facts);

    assert(strchr(text, '%') || strcmp(any, text) == 0);
    assert(!strchr(name + 1, '/') && name[1 + strspn(name + 1, ".")] && strlen(name) <= NAME_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_text(data, size);
    AUTO_STRV struct strv words = {0}, again = {0};
    struct job_name job;
    int64_t value, high;
    double percent;

    assert(!parse_count(text, &value) || (value >= 0 && value <= INT32_MAX));
    assert(!parse_percent(text, &percent) || (percent >= 0 && percent <= 100));
    assert(!parse_size(text, &value) || value >= 0);
    assert(!parse_time(text, &value) || value >= 1);
    assert(!is_never(text) || !parse_time(text, &value));
    use_as_pattern_and_name(text);
    assert(!parse_range(text, &value, &high) || (value >= 0 && value <= high));
    assert(!parse_job(text, &job) || job.id > 0);
    if (split(text, &words)) {
        AUTO_FREE char *line = shell_line(&words);

        assert(split(line, &again) && is_same_list(&words, &again));
    }
    return 0;
}
