/* Bare TCP, between the two tasks of an srun. The first sends, and the second answers one byte. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "work.h"

static char large[LARGE];

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    if (!value)
        errx(1, "%s is not set", name);
    return value;
}

static int meet(bool listens)
{
    uint16_t port = (uint16_t)strtoul(variable("SRAY_FREE_PORT"), NULL, 10);
    struct sockaddr_in head = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (inet_pton(AF_INET, variable("SRAY_HEAD_ADDR"), &head.sin_addr) != 1 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        err(1, "socket");
    if (!listens) {
        while (connect(fd, (struct sockaddr *)&head, sizeof head) < 0)
            usleep(10000);
        return fd;
    }
    if (bind(fd, (struct sockaddr *)&head, sizeof head) < 0 || listen(fd, 1) < 0)
        err(1, "listen");
    return accept(fd, NULL, NULL);
}

/* Returns the seconds for each round. */
static double exchange(int fd, bool sends, size_t size, int rounds)
{
    size_t out = sends ? size : 1, in = sends ? 1 : size;
    double start = now();

    for (int turn = !sends; turn < 2 * rounds + !sends; turn++) {
        if (turn % 2 ? recv(fd, large, in, MSG_WAITALL) != (ssize_t)in
                     : send(fd, large, out, 0) != (ssize_t)out)
            err(1, "bare TCP");
    }
    return (now() - start) / rounds;
}

int main(void)
{
    bool sends = strcmp(variable("SLURM_PROCID"), "0") == 0;
    int fd = meet(sends);

    memset(large, 1, sizeof large);
    exchange(fd, sends, LARGE, 1);
    double bulk = exchange(fd, sends, LARGE, LARGE_TRIPS), trip = exchange(fd, sends, 1, TRIPS);
    if (sends)
        printf("TCP round_trip %f\nTCP large_argument %f\n", trip * 1e6, bulk * 1e3);
    return EXIT_SUCCESS;
}
