#include "check/tcp_test.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "check/sample.h"
#include "check/wire.h"
#include "util/clock.h"
#include "util/io.h"
#include "util/record.h"

/* A frame's first byte. */
enum {
    PING = 'p',  /* echoed */
    CHUNK = 'c', /* the start of CHUNK_SIZE bytes */
    END = 'e',   /* echoed, and the last */
};

enum {
    CHUNK_SIZE = 128 << 10
};

/* With more unsent data than a chunk, a slow link would take long to drain. */
static bool tune(int fd)
{
    return set_socket_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) == 0 &&
           set_socket_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, CHUNK_SIZE) == 0;
}

static bool echo(int fd, char frame)
{
    return wire_send(fd, &frame, 1) && wire_receive(fd, &frame, 1);
}

static bool ping(void *fd)
{
    return echo(*(int *)fd, PING);
}

static int64_t stream(int fd)
{
    AUTO_FREE char *chunk = memset(allocate(CHUNK_SIZE), CHUNK, CHUNK_SIZE);
    int64_t start = clock_ns(), bytes = 0;

    do {
        if (!wire_send(fd, chunk, CHUNK_SIZE))
            return -1;
        bytes += CHUNK_SIZE;
    } while (clock_ns() - start < STREAM_NS);
    return echo(fd, END) ? sample_mbps(bytes, start) : -1;
}

bool tcp_measure(int fd, json_t *link)
{
    int64_t round_trip = tune(fd) ? sample_round_trip(ping, &fd) : -1;

    if (round_trip < 0) {
        put_textf(link, "error", "the connection broke: %s", strerror(errno));
        return false;
    }
    put_number(link, "round_trip_ns", round_trip);

    int64_t mbps = stream(fd);
    if (mbps < 0) {
        put_textf(link, "error", "small packets pass but large ones do not (%s); compare the MTUs",
                  strerror(errno));
        return false;
    }
    put_number(link, "mbps", mbps);
    return true;
}

bool tcp_serve(int fd)
{
    AUTO_FREE char *chunk = allocate(CHUNK_SIZE);
    bool alive = tune(fd);
    char frame = PING;

    while (alive && frame != END) {
        alive =
            wire_receive(fd, &frame, 1) &&
            (frame == CHUNK ? wire_receive(fd, chunk, CHUNK_SIZE - 1) : wire_send(fd, &frame, 1));
    }
    return alive;
}
