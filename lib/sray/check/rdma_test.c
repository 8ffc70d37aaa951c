/* The ends swap cards. The sender then times reads of a few bytes and writes of a pattern, all
 * without the receiver's CPU, and sends the pattern's seed for the receiver to compare. */
#include "check/rdma_test.h"

#include <errno.h>
#include <string.h>

#include "check/queue_pair.h"
#include "check/sample.h"
#include "check/wire.h"
#include "util/clock.h"
#include "util/record.h"

#define AUTO_CLOSE __attribute__((cleanup(queue_pair_close)))
#define WORDS (QUEUE_PAIR_BUFFER / sizeof(uint64_t))

enum {
    RECEIVER_SECONDS = 30 /* it hears nothing while the sender's transfers run, or fail */
};

static bool read_word(void *pair)
{
    return queue_pair_post(pair, IBV_WR_RDMA_READ, sizeof(uint64_t)) && queue_pair_wait(pair);
}

static int64_t stream(struct queue_pair *pair, int64_t seed)
{
    int64_t pending = 0, finished = 0;

    sample_fill(pair->buffer, WORDS, seed);

    int64_t start = clock_ns();
    for (bool more = true; more || pending > 0; more = clock_ns() - start < STREAM_NS) {
        /* The window opens by one with each completion, so a slow device has little to drain. */
        bool post = more && pending <= finished && pending < QUEUE_PAIR_DEPTH;

        if (!(post ? queue_pair_post(pair, IBV_WR_RDMA_WRITE, QUEUE_PAIR_BUFFER)
                   : queue_pair_wait(pair)))
            return -1;
        pending += post ? 1 : -1;
        finished += !post;
    }
    return sample_mbps(finished * QUEUE_PAIR_BUFFER, start);
}

/* Returns the receiver's answer; or NULL, with pair->error set, if there is none or it is bad. */
static json_t *ask(int fd, struct queue_pair *pair, const json_t *question)
{
    json_auto_t *answer = wire_send_record(fd, question) ? wire_receive_record(fd) : NULL;

    if (!answer)
        append(&pair->error, "the other end broke off: %s", strerror(errno));
    else if (json_object_get(answer, "error"))
        append(&pair->error, "at the other end: %s", get_text(answer, "error"));
    return pair->error ? NULL : json_incref(answer);
}

static void keep_worst(json_t *link, const json_t *port, int64_t round_trip, int64_t mbps)
{
    if (round_trip > get_number(link, "rdma_round_trip_ns"))
        put_number(link, "rdma_round_trip_ns", round_trip);
    if (!json_object_get(link, "rdma_mbps") || mbps < get_number(link, "rdma_mbps")) {
        put_number(link, "rdma_mbps", mbps);
        put_text(link, "rdma_device", get_text(port, "device"));
    }
}

static bool measure_port(int fd, struct queue_pair *pair, const json_t *port, size_t rail,
                         json_t *link)
{
    json_auto_t *own = record_new(), *claim = record_new();
    int64_t seed = clock_ns(), round_trip, mbps;

    put_text(own, "kind", get_text(port, "kind"));
    put_text(own, "device", get_text(port, "device"));
    put_number(own, "port", get_number(port, "port"));
    put_number(own, "rail", (int64_t)rail);
    queue_pair_introduce(pair, own);
    json_auto_t *card = ask(fd, pair, own);
    if (get_flag(card, "absent"))
        return true;
    if (!card || !queue_pair_connect(pair, card) ||
        (round_trip = sample_round_trip(read_word, pair)) < 0 || (mbps = stream(pair, seed)) < 0)
        return false;

    put_number(claim, "seed", seed);
    json_auto_t *verdict = ask(fd, pair, claim);
    if (verdict)
        keep_worst(link, port, round_trip, mbps);
    return verdict != NULL;
}

void rdma_measure(int fd, const json_t *ports, const char *address, json_t *link)
{
    const json_t *port;
    size_t rail;

    json_array_foreach (ports, rail, port) {
        AUTO_CLOSE struct queue_pair pair = {0};

        /* EFA has no reliable connections, and iWARP makes them only through librdmacm. */
        if (!text_is(port, "kind", "infiniband") && !text_is(port, "kind", "roce"))
            return;
        if (!queue_pair_open(&pair, port, address) || !measure_port(fd, &pair, port, rail, link)) {
            put_textf(link, "rdma_error", "%s: %s", get_text(port, "device"), pair.error);
            return;
        }
    }
}

/* Rails may be networks of their own, so like is paired with like: by name, else by position. */
static const json_t *matching_port(const json_t *ports, const json_t *card)
{
    const json_t *port;
    size_t i;

    if (!text_is(json_array_get(ports, 0), "kind", get_text(card, "kind")))
        return NULL;
    json_array_foreach (ports, i, port) {
        if (text_is(port, "device", get_text(card, "device")) &&
            get_number(port, "port") == get_number(card, "port"))
            return port;
    }
    return json_array_get(ports, (size_t)get_number(card, "rail"));
}

static bool verify(int fd, const struct queue_pair *pair)
{
    json_auto_t *claim = wire_receive_record(fd), *verdict = record_new();
    size_t wrong = sample_count_wrong(pair->buffer, WORDS, get_number(claim, "seed"));

    if (wrong > 0)
        put_textf(verdict, "error", "%zu of %zu words arrived corrupted", wrong, WORDS);
    return claim && wire_send_record(fd, verdict);
}

static bool serve_port(int fd, const json_t *ports, const char *address)
{
    AUTO_CLOSE struct queue_pair pair = {0};
    json_auto_t *card = wire_receive_record(fd), *own = record_new();
    const json_t *port = matching_port(ports, card);

    if (!card)
        return false;
    if (!port)
        put_flag(own, "absent", true);
    else if (queue_pair_open(&pair, port, address) && queue_pair_connect(&pair, card))
        queue_pair_introduce(&pair, own);
    else
        put_textf(own, "error", "%s: %s", get_text(port, "device"), pair.error);
    return wire_send_record(fd, own) && !pair.error && (!port || verify(fd, &pair));
}

void rdma_serve(int fd, const json_t *ports, const char *address)
{
    bool alive = json_array_size(ports) == 0 || wire_limit(fd, RECEIVER_SECONDS);

    while (alive)
        alive = serve_port(fd, ports, address);
}
