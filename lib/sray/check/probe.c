#include "check/probe.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check/connection.h"
#include "check/rdma_test.h"
#include "check/schedule.h"
#include "check/tcp_test.h"
#include "check/wire.h"
#include "hardware/fabric.h"
#include "util/io.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/process.h"
#include "util/record.h"

struct probe {
    const char *name;
    struct secret_listener listener;
    json_t *ports, *roster;
    int position; /* in the roster; -1 before it comes, or if another probe serves this node */
    const char *address;
    struct watch orders;
    struct inbox inbox;
    bool finished;
};

static void answer(const struct probe *probe, json_t *record)
{
    put_text(record, "name", probe->name);

    AUTO_FREE char *text = record_encode(record);
    print("%s\n", text);
}

static void serve(void *context, int fd, const void *greeting)
{
    const struct probe *probe = context;

    (void)greeting;
    if (connection_accept(fd) && tcp_serve(fd))
        rdma_serve(fd, probe->ports, probe->address);
    close_fd(&fd);
}

static void measure_link(const struct probe *probe, const json_t *peer, json_t *link)
{
    int fd = connection_open(probe->address, peer);

    if (fd < 0)
        put_textf(link, "error", "cannot connect from %s to %s:%d: %s", probe->address,
                  get_text(peer, "address"), (int)get_number(peer, "port"), strerror(errno));
    else if (tcp_measure(fd, link))
        rdma_measure(fd, probe->ports, probe->address, link);
    close_fd(&fd);
}

/* A lone node can still show that its RDMA devices work, with a child as the other end. */
static void measure_loopback(const struct probe *probe, json_t *link)
{
    int ends[2];
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (child = fork()) < 0)
        die("%s: cannot start a process: %s", probe->name, strerror(errno));
    if (child == 0) {
        close_fd(&ends[0]);
        rdma_serve(ends[1], probe->ports, probe->address);
        _exit(0);
    }
    close_fd(&ends[1]);
    rdma_measure(ends[0], probe->ports, probe->address, link);
    close_fd(&ends[0]);
    process_wait(child);
}

static void take_step(const struct probe *probe, int step)
{
    int target = schedule_target((int)json_array_size(probe->roster), step, probe->position);
    const json_t *peer = target < 0 ? NULL : json_array_get(probe->roster, (size_t)target);

    if (!json_object_get(peer, "key"))
        return;

    json_auto_t *link = record_new();
    if (target == probe->position)
        measure_loopback(probe, link);
    else
        measure_link(probe, peer, link);
    put_number(link, "step", step);
    answer(probe, link);
}

static void take_roster(struct probe *probe, json_t *roster)
{
    const json_t *entry;
    size_t i;

    probe->roster = json_incref(roster);
    json_array_foreach (roster, i, entry) {
        if (text_is(entry, "key", probe->listener.secret)) {
            probe->position = (int)i;
            probe->address = get_text(entry, "address");
        }
    }
}

static void on_orders(void *context)
{
    struct probe *probe = context;
    json_auto_t *orders = list_new();
    const json_t *order;
    size_t i;

    probe->finished = !wire_read_lines(STDIN_FILENO, &probe->inbox, orders);
    json_array_foreach (orders, i, order) {
        if (!probe->roster)
            take_roster(probe, json_object_get(order, "roster"));
        else if (probe->position >= 0)
            take_step(probe, (int)get_number(order, "step"));
    }
}

static json_t *usable_ports(void)
{
    AUTO_STRV struct strv warnings = {0}; /* the agent gave them when the job started */
    json_auto_t *ports = fabric_survey(&warnings);

    fabric_raise_locked_memory();
    return fabric_best_ports(ports);
}

void probe_run(const char *name)
{
    struct probe probe = {.name = name, .ports = usable_ports(), .position = -1, .address = ""};
    json_auto_t *greeting = record_new();

    probe.listener = (struct secret_listener){.callback = serve, .context = &probe};
    if (!connection_listen(&probe.listener))
        put_textf(greeting, "error", "cannot listen on a port: %s", strerror(errno));
    put_number(greeting, "port", probe.listener.port);
    put_text(greeting, "key", probe.listener.secret);
    put_text(greeting, "rdma_kind", get_text_or(json_array_get(probe.ports, 0), "kind", NULL));
    put_number(greeting, "rdma_ports", (int64_t)json_array_size(probe.ports));
    answer(&probe, greeting);

    watch_start(&probe.orders, STDIN_FILENO, EPOLLIN, on_orders, &probe);
    while (!probe.finished)
        loop_step();
    json_decref(probe.ports);
    json_decref(probe.roster);
}
