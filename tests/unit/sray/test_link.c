/* A link over a relay that can swallow bytes and then break the connection. */
#include "tables.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/link.h"
#include "util/buffer.h"
#include "util/socket.h"

struct end {
    struct link *link;
    char *heard;
    bool is_gone;
};

static char folder[] = "/tmp/sray-link.XXXXXX";
static struct end caller, server;
static struct watch relay[2];

static void on_message(void *context, const struct message *message)
{
    append(&((struct end *)context)->heard, "%s", message->warning.text);
}

static void on_gone(void *context, const char *reason)
{
    struct end *end = context;

    (void)reason;
    end->link = NULL;
    end->is_gone = true;
}

static const struct link_handler handler = {on_message, on_gone, NULL};

static void on_first_message(void *context, struct channel *channel, const struct message *message)
{
    (void)context;
    if (message->type == MESSAGE_RESUME)
        link_resume(channel, message);
    else
        server.link = link_accept(channel, message->hello.link, &handler, &server);
}

static void pass_on(void *context)
{
    struct watch *from = context, *to = &relay[from == relay];
    struct buffer bytes = {0};

    if (buffer_read(&bytes, from->fd) < 0 || buffer_send(&bytes, to->fd) < 0) {
        watch_close(from);
        watch_close(to);
    }
    buffer_clear(&bytes);
}

static void on_call(void *context, int fd)
{
    static const struct channel_handler first = {on_first_message, channel_ignore_close};
    int ends[2];

    (void)context;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    watch_start(&relay[0], fd, EPOLLIN, pass_on, &relay[0]);
    watch_start(&relay[1], ends[0], EPOLLIN, pass_on, &relay[1]);
    channel_send(channel_open(ends[1], ROLE_SERVER, 7, &first, NULL),
                 &(struct message){MESSAGE_GREETING, .greeting = {PROTOCOL, 7, STEP_WHOLE_JOB}});
}

static void tell(const struct end *from, const char *text)
{
    link_send(from->link, &(struct message){MESSAGE_WARNING, .warning.text = text});
}

static void await_last(const struct end *end, char last)
{
    while (!end->is_gone && !(end->heard && strchr(end->heard, last)))
        loop_step();
}

/* With bytes unread, each end gets a reset. */
static void cut(void)
{
    watch_close(&relay[0]);
    watch_close(&relay[1]);
}

static int connect_ends(void **state)
{
    struct search search = {.job = 7, .step = STEP_ANY, .patience_ms = CALL_PATIENCE_MS};

    (void)state;
    strv_addf(&search.addresses, "%s/control", folder);

    struct finding found = locate(&search);
    caller.link = link_call(&found, &handler, &caller);
    finding_clear(&found);
    strv_clear(&search.addresses);
    link_send(caller.link, &(struct message){MESSAGE_HELLO, .hello = {link_id(caller.link), "n"}});
    while (!server.link)
        loop_step();
    return 0;
}

static int close_ends(void **state)
{
    (void)state;
    cut();
    link_close(caller.link);
    link_close(server.link);
    free(caller.heard);
    free(server.heard);
    caller = server = (struct end){0};
    return 0;
}

static void test_no_message_is_lost_or_repeated(void **state)
{
    (void)state;
    tell(&caller, "a"); /* which arrives, though the caller never hears so */
    await_last(&server, 'a');
    tell(&caller, "b");
    tell(&server, "1");
    cut();
    tell(&caller, "c");
    tell(&server, "2");
    await_last(&server, 'c');
    await_last(&caller, '2');

    tell(&caller, "d");
    tell(&server, "3");
    cut();
    await_last(&server, 'd');
    await_last(&caller, '3');
    assert_string_equal(server.heard, "abcd");
    assert_string_equal(caller.heard, "123");
}

static void test_a_caller_that_was_given_up_does_not_get_back(void **state)
{
    (void)state;
    tell(&caller, "a");
    cut();
    link_close(server.link);
    server.link = NULL;
    while (!caller.is_gone)
        loop_step();
    assert_null(server.link);
    assert_null(server.heard);
}

static void test_a_caller_that_does_not_come_back_is_gone(void **state)
{
    (void)state;
    tell(&server, "1");
    cut();
    link_close(caller.link);
    caller.link = NULL;
    while (!server.is_gone)
        loop_step();
    assert_null(server.link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_no_message_is_lost_or_repeated, connect_ends,
                                        close_ends),
        cmocka_unit_test_setup_teardown(test_a_caller_that_was_given_up_does_not_get_back,
                                        connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(test_a_caller_that_does_not_come_back_is_gone, connect_ends,
                                        close_ends),
    };
    struct listener listener;

    if (!mkdtemp(folder))
        return EXIT_FAILURE;

    AUTO_FREE char *path = format("%s/control", folder);
    listener_start(&listener, socket_listen(path), on_call, NULL);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return unlink(path) < 0 || rmdir(folder) < 0 ? EXIT_FAILURE : failures;
}
