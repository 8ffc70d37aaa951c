#include "proto/ports.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "util/io.h"
#include "util/message.h"
#include "util/socket.h"
#include "values.h"

/* The default is below the usual ephemeral range and PyTorch's 29500. Some sites start that range
 * at 9000, and the spare blocks are below even that. */
enum {
    DEFAULT_LOW = 20000,
    DEFAULT_HIGH = 28999,
    SPARE_LOW = 1536,
    SPARE_HIGH = 2999,
    SPARE_TRIES = 4,
};

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Neighbouring jobs start on neighbouring blocks, so a long stride gets clear of them soonest. */
static void add_blocks(struct port_sequence *sequence, uint32_t job, int64_t low, int64_t high,
                       int tries)
{
    int64_t blocks = (high - low + 1) / PORT_BLOCK_SIZE, stride = blocks * 3 / 8 + 1;

    while (greatest_common_divisor(stride, blocks) != 1)
        stride++;
    for (int64_t i = 0; i < tries && i < blocks; i++) {
        int64_t block = (job + i * stride) % blocks;

        sequence->firsts[sequence->count++] = (int)(low + block * PORT_BLOCK_SIZE);
    }
}

struct port_sequence port_sequence(uint32_t job, const char *site_range)
{
    struct port_sequence sequence = {0};
    int64_t low, high;

    if (site_range && parse_range(site_range, &low, &high)) {
        add_blocks(&sequence, job, low, high, PORT_TRIES);
    } else {
        add_blocks(&sequence, job, DEFAULT_LOW, DEFAULT_HIGH, PORT_TRIES - SPARE_TRIES);
        add_blocks(&sequence, job, SPARE_LOW, SPARE_HIGH, SPARE_TRIES);
    }
    return sequence;
}

void port_sequence_avoid(struct port_sequence *sequence, int low, int high)
{
    struct port_sequence sorted = {0};

    for (int touching = 0; touching <= 1; touching++) {
        for (int i = 0; i < sequence->count; i++) {
            int first = sequence->firsts[i];

            if ((first <= high && first + PORT_BLOCK_SIZE > low) == touching)
                sorted.firsts[sorted.count++] = first;
        }
    }
    *sequence = sorted;
}

static void avoid_ephemeral_range(struct port_sequence *sequence)
{
    AUTO_FREE char *text = read_file("/proc/sys/net/ipv4/ip_local_port_range", 64, NULL);
    AUTO_STRV struct strv ends = strv_split(text ? text : "", " \t\n");
    int64_t low, high;

    if (ends.count == 2 && parse_count(ends.items[0], &low) && parse_count(ends.items[1], &high))
        port_sequence_avoid(sequence, (int)low, (int)high);
}

static bool claim(struct port_block *block, int first)
{
    block->first = first;
    for (int i = 0; i < PORT_BLOCK_SIZE; i++) {
        AUTO_FREE char *address = format("0.0.0.0:%d", first + i);

        if ((block->sockets[i] = socket_listen(address)) < 0) {
            while (i-- > 0)
                close_fd(&block->sockets[i]);
            return false;
        }
    }
    return true;
}

void port_block_claim(struct port_block *block, uint32_t job, const char *site_range)
{
    struct port_sequence sequence = port_sequence(job, site_range);

    avoid_ephemeral_range(&sequence);
    for (int i = 0; i < sequence.count; i++) {
        if (claim(block, sequence.firsts[i]))
            return;
    }
    die("none of this job's %d blocks of ports is free (%s); submit it again, or ask your admin "
        "for a wider ports= in plugstack.conf",
        sequence.count, strerror(errno));
}

int port_block_take(struct port_block *block, enum port port)
{
    int fd = block->sockets[port];

    block->sockets[port] = -1;
    return fd;
}

void port_block_release(struct port_block *block, enum port first)
{
    for (int i = first; i < PORT_BLOCK_SIZE; i++)
        close_fd(&block->sockets[i]);
}

/* A socket that stops listening stays bound, and SO_REUSEADDR lets a server share that. */
void port_block_yield_to_ray(struct port_block *block, enum port end)
{
    for (enum port i = PORT_GCS; i < end; i++) {
        if (block->sockets[i] >= 0 && shutdown(block->sockets[i], SHUT_RDWR) < 0 &&
            errno != ENOTCONN)
            close_fd(&block->sockets[i]);
    }
}
