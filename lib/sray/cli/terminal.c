#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "util/env.h"
#include "util/io.h"
#include "util/loop.h"
#include "util/message.h"

#define ENTER "\033[?1049h\033[?25l" /* the other screen, with no cursor */
#define LEAVE "\033[?25h\033[?1049l"

static struct {
    void (*on_key)(void *context, enum key key);
    void *context;
    struct watch input;
    struct termios before;
    bool is_open, has_keyboard;
} terminal;

struct terminal_size terminal_size(void)
{
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col == 0 || size.ws_row == 0)
        return (struct terminal_size){80, 24};
    return (struct terminal_size){size.ws_col, size.ws_row};
}

bool terminal_can_draw(void)
{
    return isatty(STDOUT_FILENO) && strcmp(getenv_or("TERM", "dumb"), "dumb") != 0;
}

/* Ctrl-Z comes as a key, so that the screen can be put back before the shell takes over. */
static void enter(void)
{
    terminal.has_keyboard = tcgetattr(STDIN_FILENO, &terminal.before) == 0;

    struct termios raw = terminal.before;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VSUSP] = _POSIX_VDISABLE;
    terminal.has_keyboard = terminal.has_keyboard && tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
    terminal.is_open = true;
    print(ENTER);
}

/* Both fail only on a terminal that is gone. */
void terminal_close(void)
{
    if (terminal.is_open)
        (void)write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
    if (terminal.is_open && terminal.has_keyboard)
        (void)tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal.before);
    terminal.is_open = false;
}

static void suspend(void)
{
    terminal_close();
    (void)kill(0, SIGTSTP); /* this process is in its own group */
    enter();
    terminal.on_key(terminal.context, KEY_RESIZED);
}

static void on_input(void *context)
{
    static const struct {
        const char *bytes;
        enum key key;
    } keys[] = {
        {"\033[A", KEY_UP},       {"\033OA", KEY_UP},    {"k", KEY_UP},
        {"\033[B", KEY_DOWN},     {"\033OB", KEY_DOWN},  {"j", KEY_DOWN},
        {"\033[5~", KEY_PAGE_UP}, {"b", KEY_PAGE_UP},    {"\033[6~", KEY_PAGE_DOWN},
        {" ", KEY_PAGE_DOWN},     {"q", KEY_QUIT},       {"Q", KEY_QUIT},
        {"\004", KEY_QUIT},       {"\014", KEY_RESIZED},
    };
    char typed[64] = "";

    if (read(STDIN_FILENO, typed, sizeof(typed) - 1) <= 0)
        terminal.on_key(context, KEY_QUIT);
    for (const char *rest = typed; *rest; rest++) {
        if ((cc_t)*rest == terminal.before.c_cc[VSUSP])
            suspend();
        for (size_t i = 0; i < LENGTH(keys); i++) {
            if (starts_with(rest, keys[i].bytes))
                terminal.on_key(context, keys[i].key);
        }
    }
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
    uint32_t number = signal->ssi_signo;

    if (number == SIGWINCH)
        terminal.on_key(context, KEY_RESIZED);
    else if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        terminal.on_key(context, KEY_QUIT);
}

void terminal_open(void (*on_key)(void *context, enum key key), void *context)
{
    terminal.on_key = on_key;
    terminal.context = context;
    if (atexit(terminal_close) != 0)
        die("out of memory");
    loop_catch_signals(on_signal, context);
    enter();
    if (terminal.has_keyboard)
        watch_start(&terminal.input, STDIN_FILENO, EPOLLIN, on_input, context);
}

/* Each row is cleared before it is written, since clearing after a full one would take its last
 * character. */
void terminal_draw(const struct strv *lines)
{
    AUTO_FREE char *text = copy("");
    int rows = terminal_size().rows;

    for (int row = 0; row < rows; row++)
        append(&text, "\033[%d;1H\033[2K%s", row + 1,
               (size_t)row < lines->count ? lines->items[row] : "");
    print("%s", text);
}
