#include "util/strv.h"

#include <stdlib.h>
#include <string.h>

/* The room doubles whenever the items and their NULL fill a power of two. */
static void adopt(struct strv *list, char *text)
{
    size_t used = list->count + 1;

    if ((used & (used - 1)) == 0)
        list->items = reallocate(list->items, 2 * used, sizeof(*list->items));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    adopt(list, copy(text));
}

void strv_addf(struct strv *list, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    adopt(list, vformat(pattern, arguments));
    va_end(arguments);
}

void strv_add_all(struct strv *list, char *const *items)
{
    for (; items && *items; items++)
        strv_add(list, *items);
}

void strv_remove(struct strv *list, size_t index)
{
    free(list->items[index]);
    memmove(list->items + index, list->items + index + 1,
            (list->count-- - index) * sizeof(*list->items));
}

void strv_clear(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

bool strv_contains(const struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0)
            return true;
    }
    return false;
}

char *strv_join(const struct strv *list, const char *separator)
{
    size_t size = 1;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(separator);

    char *text = allocate(size), *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return text;
}

char *strv_join_some(const struct strv *list, size_t most)
{
    struct strv first = {list->items, list->count < most ? list->count : most};
    char *text = strv_join(&first, ", ");

    if (list->count > most)
        append(&text, ", and %zu more", list->count - most);
    return text;
}

struct strv strv_split(const char *text, const char *separators)
{
    struct strv words = {0};

    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);

        adopt(&words, copy_part(text, length));
        text += length;
    }
    return words;
}

struct strv strv_unpack(const char *block, size_t size)
{
    struct strv list = {0};

    for (size_t at = 0; at < size; at += strlen(list.items[list.count - 1]) + 1)
        adopt(&list, copy_part(block + at, size - at));
    return list;
}

char *shell_quote(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-+=@%:,./";

    if (*word && !word[strspn(word, plain)])
        return copy(word);

    char *quoted = allocate(4 * strlen(word) + 3), *end = stpcpy(quoted, "'");
    for (; *word; word++)
        end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
    *end = '\'';
    return quoted;
}

char *shell_line(const struct strv *words)
{
    AUTO_STRV struct strv quoted = {0};

    for (size_t i = 0; i < words->count; i++)
        adopt(&quoted, shell_quote(words->items[i]));
    return strv_join(&quoted, " ");
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
