#include "ray/flags.h"

#include <stdlib.h>
#include <string.h>

#include "slurm/settings.h"
#include "values.h"

/* Up to the matching brace. 0 if there is none, or if the user has escaped what is inside. */
static size_t object_length(const char *text)
{
    size_t length = 0;

    for (int depth = 0; text[length] && text[length] != '\\';) {
        depth += (text[length] == '{') - (text[length] == '}');
        length++;
        if (depth == 0)
            return length;
    }
    return 0;
}

static char *quote_objects(const char *text)
{
    char *quoted = copy("");

    for (char quote = 0, last = ' '; *text; last = text[-1]) {
        size_t length = !quote && *text == '{' && strchr("= \t", last) ? object_length(text) : 0;
        AUTO_FREE char *object = copy_part(text, length), *word = shell_quote(object);

        if (length > 0) {
            append(&quoted, "%s", word);
        } else {
            length = *text == '\\' && quote != '\'' && text[1] ? 2 : 1;
            append(&quoted, "%.*s", (int)length, text);
        }
        if (*text == quote)
            quote = 0;
        else if (!quote && strchr("\"'", *text))
            quote = *text;
        text += length;
    }
    return quoted;
}

/* A shell or an #SBATCH line has often taken the quotes inside it too. */
static json_t *parse_loosely(const char *text)
{
    static const char padding[] = " \t\"'";
    size_t length = strlen(text);

    if (length < 2 || text[0] != '{' || text[length - 1] != '}')
        return NULL;

    AUTO_FREE char *inside = copy_part(text + 1, length - 2);
    AUTO_STRV struct strv pairs = strv_split(inside, ",");
    json_auto_t *resources = record_new();
    for (size_t i = 0; i < pairs.count; i++) {
        char *name = pairs.items[i] + strspn(pairs.items[i], padding), *end = strrchr(name, ':');
        json_auto_t *amount = end ? json_loads(end + 1, JSON_DECODE_ANY, NULL) : NULL;

        if (!json_is_number(amount))
            return NULL;
        while (end > name && strchr(padding, end[-1]))
            end--;
        *end = '\0';
        if (!*name || json_object_set(resources, name, amount) < 0) /* it is not UTF-8 */
            return NULL;
    }
    return json_incref(resources);
}

json_t *flags_parse_resources(const char *text)
{
    json_auto_t *exact = json_loads(text, 0, NULL);

    return json_is_object(exact) ? json_incref(exact) : parse_loosely(text);
}

struct strv flags_split(const char *text)
{
    AUTO_FREE char *quoted = quote_objects(text ? text : ""), *words = allocate(strlen(quoted) + 1);
    size_t size;

    return parse_words(quoted, words, &size) ? strv_unpack(words, size) : (struct strv){0};
}

struct strv flags_for_node(const json_t *settings, bool is_head)
{
    AUTO_STRV struct strv heads = flags_split(is_head ? setting(settings, OPTION_HEAD_ARGS) : NULL);
    struct strv flags = flags_split(setting(settings, OPTION_ARGS));

    strv_add_all(&flags, heads.items);
    return flags;
}

struct strv flags_take(struct strv *flags, const char *name)
{
    AUTO_FREE char *joined = format("%s=", name);
    struct strv values = {0};

    for (size_t i = 0; i < flags->count;) {
        if (starts_with(flags->items[i], joined)) {
            strv_add(&values, flags->items[i] + strlen(joined));
            strv_remove(flags, i);
        } else if (strcmp(flags->items[i], name) == 0 && i + 1 < flags->count) {
            strv_add(&values, flags->items[i + 1]);
            strv_remove(flags, i + 1);
            strv_remove(flags, i);
        } else {
            i++;
        }
    }
    return values;
}

int64_t flags_number(const struct strv *flags, const char *name, int64_t fallback)
{
    AUTO_STRV struct strv rest = {0};

    strv_add_all(&rest, flags->items);

    AUTO_STRV struct strv values = flags_take(&rest, name);
    const char *last = values.count ? values.items[values.count - 1] : "";
    char *end;
    long long number = strtoll(last, &end, 10);
    return end == last || *end || number < 0 ? fallback : number;
}
