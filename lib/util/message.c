#include "util/message.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "util/io.h"

/* Allocates nothing, so that it can report a lack of memory. */
__attribute__((format(printf, 1, 0))) static void vsay(const char *pattern, va_list arguments)
{
    char line[16384] = "sray: ";
    size_t length = strlen(line);
    struct termios terminal;

    if (vsnprintf(line + length, sizeof(line) - length - 2, pattern, arguments) < 0)
        return;
    for (; line[length]; length++) { /* users' text must not command the terminal */
        if (iscntrl((unsigned char)line[length]) && !strchr("\n\t", line[length]))
            line[length] = '?';
    }
    /* srun --pty and full-screen programs leave the terminal raw. */
    if (tcgetattr(STDERR_FILENO, &terminal) == 0 && !(terminal.c_oflag & OPOST))
        line[length++] = '\r';
    line[length++] = '\n';
    (void)write_all(STDERR_FILENO, line, length); /* there is nowhere else to complain */
}

void say(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    vsay(pattern, arguments);
    va_end(arguments);
}

void die(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    vsay(pattern, arguments);
    va_end(arguments);
    exit(EXIT_CLUSTER_FAILED);
}

void die_usage(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    vsay(pattern, arguments);
    va_end(arguments);
    exit(EXIT_USAGE);
}

void print(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    int written = vprintf(pattern, arguments);
    va_end(arguments);
    if (written < 0 || fflush(stdout) != 0)
        die("cannot write the output: %s", strerror(errno));
}
