#include "slurm/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "slurm/commands.h"

const char *slurm_config(char **error)
{
    static char *config;
    static bool has_failed;
    bool answered;

    if (config || (has_failed && !error))
        return config ? config : "";

    char *answer = slurm_ask(&answered, "scontrol", "show", "config", NULL);
    if (answered)
        return config = answer;
    has_failed = true;
    if (error)
        *error = answer;
    else
        free(answer);
    return "";
}

/* From a line "KEY   = VALUE". */
char *config_value(const char *config, const char *key)
{
    AUTO_FREE char *start = format("\n%s ", key);
    const char *line = strstr(config, start), *value = line ? strstr(line, "= ") : NULL;

    if (!value || starts_with(value + 2, "(null"))
        return NULL;
    return copy_part(value + 2, strcspn(value + 2, "\n"));
}

static struct strv config_list(const char *config, const char *key)
{
    AUTO_FREE char *value = config_value(config, key);

    return strv_split(value ? value : "", ", ");
}

bool config_has(const char *config, const char *key, const char *word)
{
    AUTO_STRV struct strv words = config_list(config, key);

    for (size_t i = 0; i < words.count; i++) {
        if (strcasecmp(words.items[i], word) == 0)
            return true;
    }
    return false;
}

bool config_has_munge(const char *config)
{
    return !*config || config_has(config, "AuthType", "auth/munge") ||
           config_has(config, "AuthType", "munge");
}

/* AuthInfo has it as socket=PATH, or in an older form as a path alone. */
char *config_munge_socket(const char *config)
{
    AUTO_STRV struct strv words = config_list(config, "AuthInfo");

    for (size_t i = 0; i < words.count; i++) {
        if (starts_with(words.items[i], "socket="))
            return copy(words.items[i] + strlen("socket="));
    }
    return words.count == 1 && words.items[0][0] == '/' ? copy(words.items[0]) : NULL;
}

bool config_is_at_least(const char *config, const char *release)
{
    AUTO_FREE char *version = config_value(config, "SLURM_VERSION");

    return version && strverscmp(version, release) >= 0;
}
