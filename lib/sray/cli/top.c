/* sray top: what each node uses, what runs, and what waits. */
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "cli/terminal.h"
#include "usage/screen.h"
#include "util/clock.h"
#include "util/message.h"
#include "util/socket.h"
#include "util/text.h"

enum {
    REFRESH_MS = 2000,
    PAUSE_PER_NODE_MS = 5, /* so that one user's watching does not load a large cluster's head */
    STALE_AFTER_MS = 5000, /* beyond the pause */
};

struct top {
    struct supervisor_address supervisor;
    json_t *view;
    int64_t due_at; /* of the next view */
    struct timer refresh;
    int scroll, page;
    bool is_asking;
};

static void draw(struct top *top)
{
    struct terminal_size size = terminal_size();
    AUTO_STRV struct strv lines =
        screen_page(top->view, size.columns, size.rows - 1, &top->scroll, &top->page);
    bool is_stale = clock_ms() - top->due_at > STALE_AFTER_MS;
    AUTO_FREE char *footer =
        text_fit(is_stale ? "THESE FIGURES ARE OLD: the head does not answer. q quits."
                          : "HELD: the CPUs that Ray's tasks reserve. ?: unknown. q quits.",
                 size.columns);

    while (lines.count + 1 < (size_t)size.rows)
        strv_add(&lines, "");
    strv_add(&lines, footer);
    terminal_draw(&lines);
}

static _Noreturn void leave(const char *why)
{
    terminal_close();
    say("%s", why);
    exit(EXIT_SUCCESS);
}

static void refresh(void *context);

static void show(struct top *top, json_t *view)
{
    int64_t pause =
        REFRESH_MS + PAUSE_PER_NODE_MS * (int64_t)json_array_size(json_object_get(view, "nodes"));

    replace_record(&top->view, view);
    top->due_at = clock_ms() + pause;
    top->is_asking = false;
    timer_start(&top->refresh, pause, refresh, top);
    draw(top);
}

static void on_message(void *top, struct channel *channel, const struct message *message)
{
    if (message->type == MESSAGE_FAILED)
        leave(message->failed.text);
    if (message->type == MESSAGE_RESULT) {
        show(top, message->result.data);
        channel_close(channel);
    }
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    (void)reason;
    if (channel_error(channel) == ECONNREFUSED)
        leave("the cluster has ended");
    ((struct top *)context)->is_asking = false;
}

static void refresh(void *context)
{
    static const struct channel_handler handler = {on_message, on_close};
    struct top *top = context;

    timer_start(&top->refresh, REFRESH_MS, refresh, top);
    draw(top);
    if (top->is_asking)
        return;

    int fd = socket_connect(top->supervisor.address, NULL);
    if (fd < 0 && (errno == ECONNREFUSED || errno == ENOENT))
        leave("the cluster has ended");
    top->is_asking = fd >= 0;
    if (fd >= 0)
        channel_send(channel_open(fd, ROLE_CALLER, top->supervisor.job, &handler, top),
                     &(struct message){.type = MESSAGE_GET_VIEW});
}

static void on_key(void *context, enum key key)
{
    struct top *top = context;

    if (key == KEY_QUIT)
        exit(EXIT_SUCCESS);
    top->scroll += (key == KEY_DOWN) - (key == KEY_UP) +
                   top->page * ((key == KEY_PAGE_DOWN) - (key == KEY_PAGE_UP));
    draw(top);
}

static void print_once(const json_t *view)
{
    AUTO_STRV struct strv lines = screen_lines(view, terminal_size().columns);
    AUTO_FREE char *text = strv_join(&lines, "\n");

    print("%s\n", text);
}

int top_main(int argc, char **argv)
{
    bool is_once = false, as_json = false;
    const struct flag flags[] = {
        {"once", 0, &is_once, .help = "Print it once, as is done without a terminal"},
        {"json", 0, &as_json, .help = "Print it once as JSON, for scripts"},
        {0}};
    struct usage usage = {"Show what each node uses, what runs, and what waits and why.", NULL,
                          .flags = flags};
    struct target target = target_find(arguments_parse(argc, argv, &usage).job);
    AUTO_MESSAGE struct message answer =
        target_ask(&target, &(struct message){.type = MESSAGE_GET_VIEW});
    static struct top top;

    (void)setlocale(LC_CTYPE, ""); /* or names show only their ASCII */
    if (as_json || is_once || !terminal_can_draw()) {
        (as_json ? record_print : print_once)(answer.result.data);
        return EXIT_SUCCESS;
    }
    top.supervisor = target.supervisor;
    terminal_open(on_key, &top);
    for (show(&top, answer.result.data);;)
        loop_step();
}
