/* Messages on the wire. */
#include "tables.h"

#include "proto/codec.h"

static void test_every_kind_of_field_comes_back(void **state)
{
    AUTO_STRV struct strv set = strv_split("A=\xff B=", " ");
    json_auto_t *limits = parse("{'umask': 18}");
    json_auto_t *record = message_to_record(&(struct message){
        MESSAGE_DRIVER_SETTINGS, .driver_settings = {"01\n", set, .node = limits}});
    AUTO_FREE char *line = record_encode(record);
    struct message parsed;

    (void)state;
    assert_true(message_parse(&parsed, line));

    AUTO_MESSAGE struct message message = message_copy(&parsed);
    message_clear(&parsed);
    assert_int_equal(message.type, MESSAGE_DRIVER_SETTINGS);
    assert_string_equal(message.driver_settings.id, "01\n");
    assert_words(&message.driver_settings.set, "A=\xff B=");
    assert_int_equal(message.driver_settings.unset.count, 0);
    assert_null(message.driver_settings.directory);
    assert_json(message.driver_settings.node, "{'umask': 18}");
}

static void test_what_is_valid(void **state)
{
    static const struct {
        const char *line;
        int type; /* -1 if it is refused */
    } cases[] = {
        {"{\"type\": \"hello\", \"node\": \"n1\"}", MESSAGE_HELLO},
        {"{\"type\": \"hello\", \"node\": \"n1\", \"of_a_later_release\": 1}", MESSAGE_HELLO},
        {"{\"type\": \"of-a-later-release\"}", MESSAGE_UNKNOWN},
        {"{\"type\": \"probed\", \"error\": null}", MESSAGE_PROBED},
        {"{\"type\": \"hello\"}", -1},
        {"{\"type\": \"hello\", \"node\": 1}", -1},
        {"{\"type\": \"hello\", \"node\": \"n1\", \"job\": \"7\"}", -1},
        {"{\"type\": \"stop\", \"logs\": 1}", -1},
        {"{\"type\": \"probed\", \"variables\": [\"A=1\", 2]}", -1},
        {"[]", -1},
        {"", -1},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_MESSAGE struct message message;
        bool is_valid = message_parse(&message, cases[i].line);

        assert_int_equal(is_valid ? (int)message.type : -1, cases[i].type);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_kind_of_field_comes_back),
        cmocka_unit_test(test_what_is_valid),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
