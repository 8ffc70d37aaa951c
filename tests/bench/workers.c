/*
 * workers NODES: one real driver with 64 simulated workers on each node, a connection each, and a
 * second process that answers every task at once. It starts with the usual 1024 descriptors.
 */
#include "cluster/driver/driver.h"
#include "cluster/registry.h"
#include "util/io.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    CPUS = 64,
    TASKS = 200000
};

#define require(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size = sizeof address;
static cluster_future_t *futures[TASKS];
static uint64_t leases[TASKS];
static size_t ordered, connected;

static void send_frame(int fd, enum frame_kind kind, const void *body, uint32_t size)
{
    struct frame_header header = {kind, size, 0};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};

    (void)sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
}

/* Each task claims to have taken a second, so the driver sends them singly, as it would then. */
static void answer(int fd)
{
    struct frame_header header;
    uint64_t body[MAX_BODY / sizeof(uint64_t)]; /* a RUN starts with the task's id */

    if (recv(fd, &header, sizeof header, 0) != sizeof header ||
        (header.body_size && recv(fd, body, header.body_size, 0) != header.body_size))
        close_fd(&fd);
    else if (header.kind == FRAME_RUN && header.body_size)
        send_frame(fd, FRAME_RESULT, &(struct outcome){.id = body[0], .run_ns = NS_PER_SECOND},
                   sizeof(struct outcome));
}

static _Noreturn void simulate_workers(int listener, int driver_lives)
{
    struct epoll_event event = {EPOLLIN, {.fd = listener}};
    int epoll = epoll_create1(0);

    require(epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &event) == 0);
    event.data.fd = driver_lives;
    require(epoll_ctl(epoll, EPOLL_CTL_ADD, driver_lives, &event) == 0);
    while (epoll_wait(epoll, &event, 1, -1) == 1 && event.data.fd != driver_lives) {
        if (event.data.fd != listener) {
            answer(event.data.fd);
            continue;
        }
        event.data.fd = accept(listener, NULL, NULL);
        require(epoll_ctl(epoll, EPOLL_CTL_ADD, event.data.fd, &event) == 0);
        send_frame(event.data.fd, FRAME_READY,
                   &(struct ready){.fingerprint = registry_fingerprint()}, sizeof(struct ready));
    }
    _exit(0);
}

static void connect_workers(void *driver)
{
    for (; connected < ordered; connected++) {
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        char node[32];

        (void)snprintf(node, sizeof node, "n%zu", connected / CPUS);
        require(connect(fd, (struct sockaddr *)&address, address_size) == 0);
        driver_add_worker(driver, fd, leases[connected], node, NULL);
    }
}

static void take_order(struct driver *driver, const struct order *order)
{
    static struct timer timer = {.callback = connect_workers};

    if (order->kind != ORDER_ACQUIRE)
        return;
    require(ordered < TASKS);
    leases[ordered++] = order->id;
    timer.context = driver;
    event_loop_set_timer(&driver->transport.loop, &timer, 1);
}

static int unused(cluster_task_t *task, const void *arg, size_t size)
{
    (void)task, (void)arg, (void)size;
    return 1;
}

static void start_simulator(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), lives[2];
    struct rlimit limit;

    require(bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)) == 0);
    require(listen(listener, SOMAXCONN) == 0 && pipe(lives) == 0);
    require(getsockname(listener, (struct sockaddr *)&address, &address_size) == 0);
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);

    pid_t child = fork();
    limit.rlim_cur = child ? 1024 : limit.rlim_max;
    require(child >= 0 && setrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (child == 0) {
        close_fd(&lives[1]);
        simulate_workers(listener, lives[0]);
    }
}

/* Returns the driver's CPU time for each, in microseconds. */
static double run_all_tasks(cluster_t *cluster)
{
    clock_t start = clock();

    for (size_t i = 0; i < TASKS; i++)
        require(cluster_submit(cluster, "task", NULL, 0, NULL, &futures[i]) == 0);
    for (size_t i = 0; i < TASKS; i++) {
        require(cluster_get(futures[i], NULL, NULL) == 0);
        cluster_release(futures[i]);
    }
    return (double)(clock() - start) / CLOCKS_PER_SEC * 1e6 / TASKS;
}

int main(int argc, char **argv)
{
    static const struct provider provider = {.order = take_order};
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000;
    struct blob *nodes = blob_new(count * sizeof(struct node));
    struct driver *driver;
    struct rusage usage;

    require(nodes && cluster_register("task", unused, NULL) == 0);
    cluster_serve();
    start_simulator();
    for (size_t i = 0; i < count; i++) {
        struct node *node = &((struct node *)nodes->bytes)[i];

        *node = (struct node){"", {1, {{"CPU", (int64_t)CPUS * UNITS}}}};
        (void)snprintf(node->name, sizeof node->name, "n%zu", i);
    }
    require(driver_new(false, &driver) == 0);
    driver->provider = &provider;
    driver_set_nodes(driver, nodes, &(struct outlook){0}, "n0");
    require(driver_start(driver) == 0);

    run_all_tasks(&driver->cluster); /* to start the workers */
    double task_us = run_all_tasks(&driver->cluster);
    require(getrusage(RUSAGE_SELF, &usage) == 0);
    pthread_mutex_lock(&driver->cluster.lock);
    printf("{\"workers\": %zu, \"task_us\": %f, \"memory_mib\": %ld}\n", connected, task_us,
           usage.ru_maxrss / 1024);
    return 0;
}
