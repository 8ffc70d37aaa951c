/* Reading stacks from the tools that print them, and merging those of many nodes. */
#include "tables.h"

#include "inspect/frames.h"
#include "inspect/stacks.h"

static void test_a_dump_keeps_the_users_threads(void **state)
{
    json_auto_t *process = frames_from_dump(
        "tid 0x000a 41\ntid 0x000b 42\nrank 3\n"
        "Current thread 0x000c (most recent call first):\n"
        "  File \"/usr/share/sray/hook/_sray_stacks.py\", line 26 in dump\n\n"
        "Thread 0x000b (most recent call first):\n"
        "  File \"/venv/lib/python3.11/site-packages/torch/distributed.py\", line 9 in barrier\n"
        "  File \"/home/a in b/train.py\", line 5 in loop\n"
        "  File \"/usr/lib/python3.11/threading.py\", line 995 in _bootstrap\n\n"
        "Thread 0x000a (most recent call first):\n"
        "  File \"/venv/lib/python3.11/site-packages/ray/_private/worker.py\", line 1 in "
        "main_loop\n"
        "  File \"cut off");

    (void)state;
    assert_json(process,
                "{'rank': '3', 'threads': [{'tid': 42, 'is_main': false, 'frames': "
                "['barrier (torch/distributed.py:9)', 'loop (/home/a in b/train.py:5)']}]}");
}

static void test_c_frames_end_at_the_interpreter(void **state)
{
    AUTO_STRV struct strv lines =
        strv_split("TID 7:\n#0  0x00007f01 poll@@GLIBC_2.2.5 - /lib/libc.so.6\n#1  0x00007f02 - "
                   "/lib/stripped.so\n"
                   "#2  0x00007f03 gloo::Ring<float, std::plus<float> >::run(int) - "
                   "/lib/libgloo.so\n    /src/ring.cc:12:3\n"
                   "#3  0x00007f04 _PyEval_EvalFrameDefault - /usr/bin/python3.11\n#4  0x00007f05 "
                   "main - /usr/bin/python3.11",
                   "\n");
    AUTO_STRV struct strv frames = frames_from_eu_stack(&lines, true);

    (void)state;
    assert_items(&frames, "poll (libc.so.6)|gloo::Ring::run (ring.cc:12)");
}

static void test_one_rank_of_a_thousand_comes_first(void **state)
{
    json_auto_t *sets = list_new();

    (void)state;
    for (int rank = 0; rank < 1000; rank++) {
        AUTO_STRV struct strv frames =
            strv_split(rank == 700 ? "read\033,train" : "allreduce,train", ",");
        json_auto_t *process = parse("{'name': 'Worker', 'pid': 5}");
        json_t *stacks = stacks_new();

        put_textf(process, "node", "n%d", rank);
        put_textf(process, "rank", "%d", rank);
        stacks_add(stacks, &frames, process);
        stacks_note(stacks, "a tool is missing");
        list_add(sets, stacks);
    }
    json_auto_t *merged = stacks_merge(sets);
    AUTO_FREE char *text = stacks_text(merged);

    assert_string_equal(text,
                        "1 process: Worker on n700, rank 700, pid 5\n    read?\n    train\n\n"
                        "999 processes: Worker on n[0-699],n[701-999], rank [0-699],[701-999]\n"
                        "    allreduce\n    train\n\nNote: a tool is missing.\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_dump_keeps_the_users_threads),
        cmocka_unit_test(test_c_frames_end_at_the_interpreter),
        cmocka_unit_test(test_one_rank_of_a_thousand_comes_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
