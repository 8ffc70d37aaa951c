/* sray stack: where every driver and worker is. */
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "inspect/stacks.h"
#include "util/hostlist.h"
#include "util/message.h"

int stack_main(int argc, char **argv)
{
    const char *nodes = NULL;
    const struct flag flags[] = {
        {"node=NODE", 0, .help = "Only this node, or a list such as n[1-4]", .value = &nodes}, {0}};
    struct usage usage = {"Print the stacks of drivers and workers, with equal ones merged.", NULL,
                          .flags = flags};
    const char *job = arguments_parse(argc, argv, &usage).job;
    AUTO_STRV struct strv names = {0};

    if (nodes && (!hostlist_expand(nodes, &names) || names.count == 0))
        die_usage("--node=%.80s is not valid; give a node's name, or a list such as n[1-4]", nodes);

    struct target target = target_find(job);
    AUTO_MESSAGE struct message answer =
        target_ask(&target, &(struct message){MESSAGE_GET_STACKS, .get_stacks.nodes = names});
    AUTO_FREE char *text = stacks_text(answer.result.data);

    print("%s", text);
    return EXIT_SUCCESS;
}
