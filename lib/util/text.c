#include "util/text.h"

#include <stdbool.h>
#include <string.h>
#include <wchar.h>

char *text_printable(const char *text)
{
    char *safe = copy(text), *out = safe;

    for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
        bool is_c1 = in[0] == 0xc2 && in[1] >= 0x80 && in[1] < 0xa0; /* in UTF-8 */
        bool is_c0 = (*in < ' ' && *in != '\n') || *in == 0x7f;

        *out++ = (char)(is_c0 || is_c1 ? '?' : *in);
        in += is_c1;
    }
    *out = '\0';
    return safe;
}

/* Returns how many bytes it has, and sets its columns, or -1 if a terminal must not get it. */
static size_t measure_character(const char *text, int *width)
{
    wchar_t character;
    size_t size = mbrtowc(&character, text, strlen(text), &(mbstate_t){0});
    bool is_valid = size != (size_t)-1 && size != (size_t)-2;

    *width = is_valid ? wcwidth(character) : -1;
    return is_valid ? size : 1;
}

char *text_fit(const char *text, int columns)
{
    char *fitted = allocate(strlen(text) + (size_t)columns + 1), *out = fitted;
    int used = 0;

    while (*text && used < columns) {
        int width;
        size_t size = measure_character(text, &width);
        bool is_hidden = width <= 0; /* such as those that reverse what follows */

        width = is_hidden ? 1 : width;
        if (used + width + (text[size] != '\0') > columns) {
            *out++ = '~';
            used++;
            break;
        }
        out = is_hidden ? stpcpy(out, "?") : mempcpy(out, text, size);
        used += width;
        text += size;
    }
    memset(out, ' ', (size_t)(columns - used));
    return fitted;
}

char *text_for_html(const char *text)
{
    AUTO_FREE char *printable = text_printable(text);
    char *escaped = copy("");

    for (const char *rest = printable; *rest;) {
        int plain = (int)strcspn(rest, "<>&\"'");

        append(&escaped, "%.*s", plain, rest);
        rest += plain;
        if (*rest)
            append(&escaped, "&#%d;", *rest++);
    }
    return escaped;
}
