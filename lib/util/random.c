#include "util/random.h"

#include <errno.h>
#include <sys/random.h>

int random_bytes(void *data, size_t size)
{
    for (char *next = data; size > 0;) {
        ssize_t got = getrandom(next, size, 0);

        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return -1;
        next += got;
        size -= (size_t)got;
    }
    return 0;
}

int random_text(char *text, size_t length)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";

    if (random_bytes(text, length) < 0)
        return -1;
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[(unsigned char)text[i] % 32];
    text[length] = '\0';
    return 0;
}

bool secrets_match(const char *a, const char *b, size_t size)
{
    volatile unsigned difference = 0;

    for (size_t i = 0; i < size; i++)
        difference |= (unsigned)(a[i] ^ b[i]);
    return difference == 0;
}
