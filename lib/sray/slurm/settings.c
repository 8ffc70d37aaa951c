#include "slurm/settings.h"

#include <stdlib.h>
#include <string.h>

#include "util/files.h"
#include "values.h"

json_t *settings_from(const struct options *options)
{
    json_t *settings = record_new();

    for (int id = 0; id < OPTION_COUNT; id++)
        put_text(settings, option_specs[id].name, options->values[id]);
    return settings;
}

const char *setting(const json_t *settings, enum option_id id)
{
    return get_text_or(settings, option_specs[id].name, option_specs[id].fallback);
}

int64_t setting_count(const json_t *settings, enum option_id id, int64_t fallback)
{
    const char *text = setting(settings, id);
    int64_t count;

    return text && parse_count(text, &count) ? count : fallback;
}

int64_t setting_seconds(const json_t *settings, enum option_id id)
{
    const char *text = setting(settings, id);
    int64_t seconds;

    return text && parse_time(text, &seconds) ? seconds : 0;
}

bool setting_switch(const json_t *settings, enum option_id id, bool fallback)
{
    const char *text = setting(settings, id);
    bool on;

    return text && parse_switch(text, &on) ? on : fallback;
}

struct strv setting_words(const json_t *settings, enum option_id id)
{
    const char *text = setting(settings, id);
    AUTO_FREE char *words = allocate(text ? strlen(text) + 1 : 0);
    size_t size;

    return text && parse_words(text, words, &size) ? strv_unpack(words, size) : (struct strv){0};
}

char *setting_folder(const json_t *settings, enum option_id id, const struct pattern_facts *facts)
{
    const char *pattern = setting(settings, id);
    AUTO_FREE char *expanded = pattern ? pattern_expand(pattern, facts) : NULL;

    return expanded ? path_absolute(expanded) : NULL;
}

char *setting_path(const json_t *settings, enum option_id id, uint32_t job)
{
    const char *text = setting(settings, id);

    if (id == OPTION_SPILL || id == OPTION_LOGS) {
        struct pattern_facts facts = pattern_facts_here(job);

        return setting_folder(settings, id, &facts);
    }
    return text ? path_absolute(text) : NULL;
}
