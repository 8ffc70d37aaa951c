#include "proto/locate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/run_time.h"
#include "proto/ports.h"
#include "util/clock.h"
#include "util/socket.h"

enum {
    STRAGGLER_MS = 200,
    FIRST_RETRY_MS = 10,
    LONGEST_RETRY_MS = 500,
    WIDEN_AFTER_MS = 10000,
    AUTHENTICATIONS_MAX = 3, /* a stranger on a port can ask for a new key each time */
};

struct round {
    const struct search *search;
    struct channel **calls; /* one for each address; NULL when it is over */
    size_t open_calls;
    struct timer deadline;
    bool is_over;
    struct finding best;
    bool may_authenticate, must_authenticate;
    struct strv lacking_keys;
};

void search_add_host(struct search *search, const char *ip, const char *site_range)
{
    struct port_sequence sequence = port_sequence(search->job, site_range);

    for (int i = 0; i < sequence.count; i++)
        strv_addf(&search->addresses, "%s:%d", ip, sequence.firsts[i] + PORT_CONTROL);
}

void finding_clear(struct finding *finding)
{
    json_decref(finding->forward);
    free(finding->address);
    free(finding->problem);
    *finding = (struct finding){.channel = finding->channel};
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

/* Returns the address that was called, or NULL for the call that is the best so far. */
static const char *end_call(struct round *round, const struct channel *channel)
{
    for (size_t i = 0; i < round->search->addresses.count; i++) {
        if (round->calls[i] == channel) {
            round->calls[i] = NULL;
            round->is_over |= --round->open_calls == 0;
            return round->search->addresses.items[i];
        }
    }
    return NULL;
}

static void note_problem(struct round *round, const char *address, const char *reason)
{
    /* Most of the ports are expected to be closed. */
    if (reason && strcmp(reason, strerror(ECONNREFUSED)) != 0 &&
        (!round->best.problem || starts_with(reason, "munge"))) {
        free(round->best.problem);
        round->best.problem = format("%s: %s", address, reason);
    }
}

static void on_close(void *context, struct channel *channel, const char *reason)
{
    struct round *round = context;
    const struct handshake *handshake = channel_handshake(channel);
    const char *address = end_call(round, channel);

    if (!address) {
        round->best.channel = NULL;
        return;
    }
    note_problem(round, address, reason ? reason : "it hung up");
    if (round->may_authenticate && handshake->answered && !handshake->done) {
        round->must_authenticate = true;
        if (*handshake->lacking_key)
            strv_add(&round->lacking_keys, handshake->lacking_key);
        timer_start(&round->deadline, STRAGGLER_MS, set_flag, &round->is_over);
    }
}

static bool is_final(const struct finding *found, int64_t wanted)
{
    return found->channel && (found->step == wanted || found->step == STEP_WHOLE_JOB);
}

static void on_greeting(void *context, struct channel *channel, const struct message *message)
{
    struct round *round = context;
    struct finding *best = &round->best;
    const char *address = end_call(round, channel);
    int64_t step = message->greeting.step, wanted = round->search->step;
    int64_t best_step = best->channel ? best->step : INT64_MAX;
    bool is_wanted = wanted == STEP_ANY || wanted == step;

    if (!address)
        return;
    best->others += is_wanted && best->channel && step != best_step && !message->greeting.forward;
    if (!is_wanted || step >= best_step) {
        channel_close(channel);
        return;
    }
    int others = best->others;
    channel_close(best->channel);
    finding_clear(best);
    *best = (struct finding){channel,
                             (uint32_t)message->greeting.job,
                             step,
                             message->greeting.protocol,
                             json_incref(message->greeting.forward),
                             copy(address),
                             .others = others};
    if (is_final(best, wanted))
        round->is_over = true;
    else
        timer_start(&round->deadline, STRAGGLER_MS, set_flag, &round->is_over);
}

static void call_once(struct round *round)
{
    static const struct channel_handler handler = {on_greeting, on_close};
    const struct strv *addresses = &round->search->addresses;
    AUTO_FREE struct channel **calls = allocate(addresses->count * sizeof(void *));

    round->calls = calls;
    for (size_t i = 0; i < addresses->count; i++) {
        int fd = socket_connect(addresses->items[i], NULL);

        if (fd < 0) {
            note_problem(round, addresses->items[i], strerror(errno));
            continue;
        }
        calls[i] = channel_open(fd, ROLE_CALLER, round->search->job, &handler, round);
        round->open_calls++;
    }
    timer_start(&round->deadline, round->search->patience_ms, set_flag, &round->is_over);
    while (round->open_calls && !round->is_over)
        loop_step();
    timer_stop(&round->deadline);

    for (size_t i = 0; i < addresses->count; i++) {
        if (calls[i])
            note_problem(round, addresses->items[i], "it did not answer");
        channel_close(calls[i]);
    }
    round->calls = NULL;
}

static struct finding call_all(struct search *search)
{
    AUTO_FREE char *obstacle = NULL;

    for (;;) {
        struct round round = {search,
                              .may_authenticate = search->authenticate && !obstacle &&
                                                  search->authentications < AUTHENTICATIONS_MAX};

        call_once(&round);

        AUTO_STRV struct strv key_ids = round.lacking_keys;
        if (obstacle && !round.best.channel)
            replace_text(&round.best.problem, obstacle);
        if (!round.may_authenticate || !round.must_authenticate ||
            is_final(&round.best, search->step))
            return round.best;
        channel_close(round.best.channel);
        finding_clear(&round.best);
        search->authentications++;
        obstacle = search->authenticate(search, &key_ids);
    }
}

static void wait_for(int64_t milliseconds)
{
    struct timer timer = {0};
    bool is_over = false;

    timer_start(&timer, milliseconds, set_flag, &is_over);
    while (!is_over)
        loop_step();
}

static struct finding follow(struct finding joined, int64_t patience_ms)
{
    const json_t *host = joined.forward;
    struct search search = {
        .job = (uint32_t)get_number(host, "job"), .step = STEP_ANY, .patience_ms = patience_ms};

    strv_add(&search.addresses, get_text(host, "address"));
    keys_add(get_text(host, "keys"));
    channel_close(joined.channel);
    finding_clear(&joined);

    struct finding found = call_all(&search);
    strv_clear(&search.addresses);
    found.is_forwarded = true;
    return found;
}

/* What took far longer than it can was interrupted by a suspension, which does not count. */
static int64_t run_time_since(int64_t began, int64_t longest)
{
    int64_t elapsed = clock_ms() - began;

    return elapsed > longest + SUSPENDED_AFTER_MS ? 0 : elapsed;
}

struct finding locate(struct search *search)
{
    int64_t spent = 0;

    for (int64_t pause = FIRST_RETRY_MS;; pause += pause < LONGEST_RETRY_MS ? pause : 0) {
        int64_t began = clock_ms();
        struct finding found = call_all(search);

        spent += run_time_since(began, search->patience_ms);
        if (found.channel && found.forward)
            return follow(found, search->patience_ms);
        if (found.channel || spent >= search->persist_ms)
            return found;
        finding_clear(&found);
        if (search->widen && spent > WIDEN_AFTER_MS) {
            search->widen(search);
            search->widen = NULL;
        }
        wait_for(pause);
        spent += pause;
    }
}
