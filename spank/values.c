#include "values.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    WEEK = 7 * DAY,
    LONGEST_TIME = 3650 * DAY,
    WIDEST_PADDING = 10 /* as in Slurm */
};

static bool take(const char **text, char expected)
{
    bool found = **text == expected;

    *text += found;
    return found;
}

/* Not strtod, which obeys the locale. */
static bool take_decimal(const char **text, double *value)
{
    int64_t whole = 0, fraction = 0, scale = 1;

    if (**text != '.' && !take_digits(text, &whole))
        return false;
    if (take(text, '.')) {
        const char *digit = *text;

        if (!take_digits(text, &fraction))
            return false;
        for (; digit < *text; digit++)
            scale *= 10;
    }
    *value = (double)whole + (double)fraction / (double)scale;
    *text += strspn(*text, " ");
    return true;
}

bool parse_switch(const char *text, bool *on)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};

    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        *on = i % 2;
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

bool parse_size(const char *text, int64_t *bytes)
{
    static const char units[] = "kmgt";
    const char *unit;
    double value;

    if (!take_decimal(&text, &value) || !*text)
        return false;
    if (!(unit = strchr(units, tolower((unsigned char)*text++))))
        return false;
    text += *text == 'i' || *text == 'I';
    if (*text && strcasecmp(text, "b") != 0)
        return false;
    value *= (double)(INT64_C(1) << 10 * (unit - units + 1));
    if (value >= 0x1p60)
        return false;
    *bytes = (int64_t)value;
    return true;
}

bool parse_percent(const char *text, double *percent)
{
    return take_decimal(&text, percent) && strcmp(text, "%") == 0 && *percent <= 100;
}

static bool parse_slurm_time(const char *text, double *seconds)
{
    static const int scales[] = {HOUR, MINUTE, 1};
    int64_t days = 0, fields[3];
    bool has_days = strchr(text, '-') != NULL;
    int count = 0;

    if (has_days && !(take_digits(&text, &days) && take(&text, '-')))
        return false;
    do {
        if (count == 3 || !take_digits(&text, &fields[count++]))
            return false;
    } while (take(&text, ':'));

    *seconds = (double)days * DAY;
    for (int i = 0; i < count; i++)
        *seconds += (double)fields[i] * scales[has_days ? i : i + 3 - count];
    return !*text;
}

static int take_time_unit(const char **text)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {
        {"seconds", 1},  {"secs", 1},   {"minutes", MINUTE}, {"mins", MINUTE},
        {"hours", HOUR}, {"hrs", HOUR}, {"days", DAY},       {"weeks", WEEK},
    };
    size_t length = 0;

    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (size_t i = 0; length > 0 && i < sizeof(units) / sizeof(units[0]); i++) {
        if (strncasecmp(*text, units[i].name, length) == 0) {
            *text += length + strspn(*text + length, " ");
            return units[i].seconds;
        }
    }
    return 0;
}

static int next_smaller_unit(int unit)
{
    return unit == WEEK ? DAY : unit == DAY ? HOUR : unit / 60;
}

static bool parse_time_with_units(const char *text, double *seconds)
{
    double value;
    int unit, implied = 0;

    *seconds = 0;
    while (*text) {
        const char *number = text;

        if (!take_decimal(&text, &value))
            return false;
        /* 1h30 is clear, but 1.5h30 and 1h.5 are not. */
        bool is_whole = !memchr(number, '.', (size_t)(text - number));
        if (!(unit = *text ? take_time_unit(&text) : is_whole ? implied : 0))
            return false;
        implied = is_whole ? next_smaller_unit(unit) : 0;
        *seconds += value * unit;
    }
    return true;
}

bool parse_time(const char *text, int64_t *seconds)
{
    double total;

    if (!(strpbrk(text, ":-") ? parse_slurm_time : parse_time_with_units)(text, &total))
        return false;
    if (total < 1 || total > LONGEST_TIME)
        return false;
    *seconds = (int64_t)(total + 0.001); /* 4.1 * 60 falls just short of 246 */
    return true;
}

bool is_never(const char *text)
{
    static const char *const words[] = {"never", "unlimited", "infinite", "infinity", "inf",
                                        "none",  "off",       "no",       "false",    "-1"};
    double seconds;

    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return parse_slurm_time(text, &seconds) && seconds == 0;
}

bool take_pattern_code(const char **text, struct pattern_code *code)
{
    const char *rest = *text;
    int64_t width = 0;

    if (!take(&rest, '%') || (isdigit((unsigned char)*rest) && !take_digits(&rest, &width)))
        return false;
    if (!*rest || !(strchr("AabJjNnrSstux", *rest) || (*rest == '%' && rest == *text + 1)))
        return false;
    *code = (struct pattern_code){*rest, width < WIDEST_PADDING ? (int)width : WIDEST_PADDING};
    *text = rest + 1;
    return true;
}

bool parse_report_format(const char *path, bool *is_json)
{
    const char *ending = strrchr(path, '.');

    *is_json = ending && strcasecmp(ending, ".json") == 0;
    return *is_json ||
           (ending && (strcasecmp(ending, ".html") == 0 || strcasecmp(ending, ".htm") == 0));
}

bool parse_job(const char *text, struct job_name *job)
{
    int64_t id;

    *job = (struct job_name){.element = NO_STEP, .step = NO_STEP};
    if (!take_digits(&text, &id) || id == 0 || id > UINT32_MAX)
        return false;
    job->id = (uint32_t)id;
    if (take(&text, '_') && !take_digits(&text, &job->element))
        return false;
    if (take(&text, '.') && !take_digits(&text, &job->step))
        return false;
    return !*text;
}

static void emit(char *words, size_t *size, char c)
{
    if (words)
        words[*size] = c;
    ++*size;
}

static bool is_continuation(const char *text)
{
    return text[0] == '\\' && text[1] == '\n';
}

static bool take_word(const char **text, char *words, size_t *size)
{
    char quote = '\0';

    for (char c; (c = **text) && (quote || !isspace((unsigned char)c)); ++*text) {
        char next = (*text)[1];

        if (c == quote) {
            quote = '\0';
        } else if (!quote && (c == '\'' || c == '"')) {
            quote = c;
        } else if (quote != '\'' && is_continuation(*text)) {
            ++*text;
        } else if (c == '\\' && !next) {
            return false;
        } else if (c == '\\' && (!quote || (quote == '"' && strchr("\"\\$`", next)))) {
            emit(words, size, *++*text);
        } else {
            emit(words, size, c);
        }
    }
    emit(words, size, '\0');
    return !quote;
}

bool parse_words(const char *text, char *words, size_t *size)
{
    for (*size = 0; *text;) {
        if (isspace((unsigned char)*text) || is_continuation(text))
            text++;
        else if (!take_word(&text, words, size))
            return false;
    }
    return true;
}
