/* sray check: starts a probe on every node, and reports what they find. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "agent/agent.h"
#include "check/allreduce.h"
#include "check/coordinator.h"
#include "check/display.h"
#include "check/probe.h"
#include "cli/arguments.h"
#include "cli/subcommands.h"
#include "cli/target.h"
#include "slurm/remote.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"
#include "util/record.h"

static int64_t link_mbps(const json_t *member)
{
    const json_t *hardware = json_object_get(member, "hardware"), *interface;
    size_t i;

    json_array_foreach (json_object_get(hardware, "interfaces"), i, interface) {
        if (text_is(interface, "address", get_text(member, "address")))
            return get_number(interface, "mbps");
    }
    return 0;
}

/* A node that two of the cluster's jobs share is tested once. */
static json_t *nodes_to_test(const json_t *status)
{
    json_auto_t *seen = record_new();
    json_t *nodes = list_new(), *member;
    size_t i;

    json_array_foreach (json_object_get(status, "nodes"), i, member) {
        const char *name = get_text(member, "name");

        if (text_is(member, "state", "gone") || !*get_text(member, "address") ||
            get_flag(seen, name))
            continue;

        json_t *node = record_new();
        put_text(node, "name", name);
        put_text(node, "address", get_text(member, "address"));
        put_number(node, "link_mbps", link_mbps(member));
        put_flag(seen, name, true);
        list_add(nodes, node);
    }
    return nodes;
}

static pid_t start_probes(const json_t *step, int *socket)
{
    char *words[] = {"_probe", NULL};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        die("cannot make a socket: %s", strerror(errno));

    pid_t pid = remote_start(
        step, &(struct remote){.arguments = words, .input = ends[1], .output = ends[1]});
    close_fd(&ends[1]);
    *socket = ends[0];
    return pid;
}

static bool all_answered(const json_t *nodes)
{
    const json_t *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        if (json_object_get(node, "error"))
            return false;
    }
    return true;
}

static json_t *test_network(const json_t *status)
{
    json_auto_t *nodes = nodes_to_test(status), *steps = remote_steps(status, true);
    size_t count = json_array_size(steps);

    if (json_array_size(nodes) == 0)
        die("the cluster has not chosen its network yet; try again when it has formed");

    AUTO_FREE int *sockets = allocate(count * sizeof(*sockets));
    AUTO_FREE pid_t *sruns = allocate(count * sizeof(*sruns));
    for (size_t i = 0; i < count; i++)
        sruns[i] = start_probes(json_array_get(steps, i), &sockets[i]);

    json_t *result = conduct_check(nodes, sockets, count);
    for (size_t i = 0; i < count; i++) {
        if (!all_answered(nodes))          /* srun would wait for the silent node */
            (void)kill(sruns[i], SIGTERM); /* a child, so it is there */
        process_wait(sruns[i]);
    }
    return result;
}

static void add_allreduce(json_t *result, const char *job, bool as_json)
{
    AUTO_MESSAGE struct message answer = target_running_status(job);

    say("checking an all-reduce");

    json_t *allreduce = allreduce_run(answer.status.status);
    put(result, "allreduce", allreduce);
    if (json_object_get(allreduce, "error")) {
        put_flag(result, "passed", false);
        say("the all-reduce failed: %s", get_text(allreduce, "error"));
    } else if (!as_json) {
        check_print_allreduce(allreduce);
    }
}

int check_main(int argc, char **argv)
{
    bool as_json = false, with_allreduce = false;
    const struct flag flags[] = {
        {"allreduce", 0, &with_allreduce,
         .help = "Then time an all-reduce through torch.distributed"},
        {"json", 0, &as_json, .help = "Print JSON, for scripts"},
        {0},
    };
    struct usage usage = {"Measure the network between the nodes, and name a bad one.", NULL,
                          .flags = flags};
    const char *job = arguments_parse(argc, argv, &usage).job;
    AUTO_MESSAGE struct message answer = target_status(job);
    json_auto_t *result = test_network(answer.status.status);

    if (!as_json)
        check_print(result);
    if (with_allreduce && get_flag(result, "passed"))
        add_allreduce(result, job, as_json);
    if (as_json)
        record_print(result);
    return get_flag(result, "passed") ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* `sray _probe JOB` */
int probe_main(int argc, char **argv)
{
    if (argc != 2)
        die_usage("%s is for sray's own use", argv[0]);
    probe_run(own_node_name());
    return EXIT_SUCCESS;
}
