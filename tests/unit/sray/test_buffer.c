/* Bytes come out as they went in, however they are cut on the way. */
#include "tables.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/buffer.h"

static void test_lines_in_any_pieces(void **state)
{
    AUTO_STRV struct strv sent = {0}, taken = {0};
    struct buffer buffer = {0};
    size_t searched = 0;

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++)
        strv_addf(&sent, "%.*d", (int)draw(0, 200), (int)draw(0, 1) * round);

    AUTO_FREE char *text = strv_join(&sent, "\n"), *expected = strv_join(&sent, "|");
    append(&text, "\n");
    for (size_t at = 0, size; text[at]; at += size) {
        size = strnlen(text + at, (size_t)draw(0, 150));
        buffer_add(&buffer, text + at, size);

        AUTO_FREE char *line = buffer_take_line(&buffer, &searched);
        if (line)
            strv_add(&taken, line);
    }
    for (char *line; (line = buffer_take_line(&buffer, &searched)); free(line))
        strv_add(&taken, line);
    assert_items(&taken, expected);
    assert_null(buffer.memory);
}

static void test_more_than_a_socket_holds(void **state)
{
    const size_t size = 3 << 20;
    AUTO_FREE unsigned char *data = allocate(size);
    struct buffer out = {0}, in = {0};
    int ends[2];

    (void)state;
    for (size_t i = 0; i < size; i++)
        data[i] = (unsigned char)(i % 251);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(buffer_read(&in, ends[1]), 0);
    buffer_add(&out, data, size);
    while (buffer_size(&in) < size) {
        assert_int_equal(buffer_send(&out, ends[0]), 0);
        assert_int_equal(buffer_read(&in, ends[1]), 0);
    }
    assert_memory_equal(in.memory + in.start, data, size);

    assert_int_equal(close(ends[0]), 0);
    assert_int_equal(buffer_read(&in, ends[1]), -1);
    assert_int_equal(errno, 0);
    assert_int_equal(buffer_send(&in, ends[1]), -1);
    assert_int_equal(errno, EPIPE);
    assert_int_equal(close(ends[1]), 0);
    buffer_clear(&in);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_in_any_pieces),
        cmocka_unit_test(test_more_than_a_socket_holds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
