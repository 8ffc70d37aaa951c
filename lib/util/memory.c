#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/message.h"

static void *checked(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

void *allocate(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

char *copy(const char *text)
{
    return checked(strdup(text));
}

char *copy_part(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *vformat(const char *pattern, va_list arguments)
{
    char *text;

    return checked(vasprintf(&text, pattern, arguments) < 0 ? NULL : text);
}

char *format(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    char *text = vformat(pattern, arguments);
    va_end(arguments);
    return text;
}

void append(char **text, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    char *addition = vformat(pattern, arguments);
    va_end(arguments);

    size_t length = *text ? strlen(*text) : 0, added = strlen(addition) + 1;
    *text = reallocate(*text, length + added, 1);
    memcpy(*text + length, addition, added);
    free(addition);
}

void replace_text(char **kept, const char *text)
{
    free(*kept);
    *kept = text ? copy(text) : NULL;
}
