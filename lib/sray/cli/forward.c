/* sray forward: a private way to a server of the job. */
#include <stdlib.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/forwarder.h"
#include "cli/subcommands.h"
#include "util/files.h"
#include "util/message.h"
#include "util/parse.h"

enum {
    FIRST_FREE_PORT = 1024, /* on the user's own computer */
    USUAL_PORT = 8000
};

static _Noreturn void refuse_server(const char *given, const char *why)
{
    die_usage("'%s' %s; give [NODE:]PORT or [NODE:]SOCKET, such as 8000, n2:8000 or app.sock",
              given, why);
}

/* Keeps what it allocates. */
static struct message parse_server(const char *given)
{
    struct message request = {.type = MESSAGE_FORWARD};
    size_t length = strcspn(given, ":/");
    const char *server = given[length] == ':' ? given + length + 1 : given;
    bool is_own_path = server[0] == '~' || starts_with(server, "./") || starts_with(server, "../");

    if (strstr(given, "://"))
        refuse_server(given, "is a URL");
    if (!*server)
        refuse_server(given, "names no server");
    if (server != given && length > 0)
        request.forward.node = copy_part(given, length);
    if (request.forward.node && list_has("localhost,127.0.0.1,0.0.0.0", request.forward.node))
        request.forward.node = NULL;
    if (server != given && strchr(server, ':') && !strchr(server, '/'))
        refuse_server(given, "has more than a node and a port");
    if (server[strspn(server, "-0123456789")])
        request.forward.path = is_own_path ? path_absolute(server) : server;
    else if (!parse_count(server, &request.forward.port) || request.forward.port < 1 ||
             request.forward.port > UINT16_MAX)
        refuse_server(given, "has no port from 1 to 65535");
    return request;
}

int forward_main(int argc, char **argv)
{
    struct usage usage = {
        "Reach a server of the job through a Unix socket that only you can open.\n"
        "NODE is the head by default. A SOCKET with a bare name is in "
        "$SRAY_FOLDER.",
        "[NODE:]PORT|SOCKET [LOCAL-SOCKET]", .has_flags_anywhere = true};
    struct arguments arguments = arguments_parse(argc, argv, &usage);
    char **operands = arguments.operands;

    if (!operands || (operands[1] && operands[2]))
        die_usage("give one server, and at most a socket of your own; see `sray forward --help`");
    if (operands[1] && parse_count(operands[1], &(int64_t){0}))
        die_usage("'%s' is a port, which every user of this host could reach; give a socket's "
                  "path, or nothing",
                  operands[1]);

    static struct forwarder forwarder;
    static struct target target;
    forwarder.request = parse_server(operands[0]);
    target = target_find(arguments.job);

    int port = (int)forwarder.request.forward.port;
    struct message answer =
        target_ask_and_stay(&target, &(struct message){.type = MESSAGE_GET_STATUS});
    message_clear(&answer);
    forwarder.target = &target;
    forwarder.browser_port = port >= FIRST_FREE_PORT ? port : USUAL_PORT;
    forwarder_open(&forwarder, operands[1]);

    AUTO_FREE char *problem = forwarder_try(&forwarder);
    if (problem)
        say("warning: %s; each new connection tries again", problem);
    else if (port)
        say("the server's own port is still open to the other users of its node; a server on a "
            "Unix socket in $SRAY_FOLDER is not");
    print("Forwarding %s until you press Ctrl-C.\n", operands[0]);
    forwarder_print_way_in(&forwarder, "");
    return forwarder_serve(&forwarder);
}
