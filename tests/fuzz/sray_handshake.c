/* Either role's handshake ends, one way, within its number of lines. It runs on a Unix socket, so
 * no munged is asked; credentials are munge's to parse. */
#include "sray_fuzz.h"

#include <sys/socket.h>

#include "proto/handshake.h"
#include "util/io.h"

static void play(enum role role, const struct strv *lines, size_t lines_needed)
{
    struct handshake handshake;
    size_t taken = 0;
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    free(handshake_start(&handshake, ends[0], role, 7));
    while (taken < lines->count && !handshake.done && !handshake.error) {
        AUTO_FREE char *answer = handshake_receive(&handshake, lines->items[taken++]);

        assert(!answer || (!handshake.error && !strchr(answer, '\n')));
    }
    assert(taken <= lines_needed);
    assert(handshake.done == (taken == lines_needed && !handshake.error));
    free(handshake.error);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_text(data, size);
    AUTO_STRV struct strv lines = strv_split(text, "\n");

    play(ROLE_SERVER, &lines, 1);
    play(ROLE_CALLER, &lines, 2);
    return 0;
}
