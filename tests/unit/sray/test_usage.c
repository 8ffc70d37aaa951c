/* From samples to the report, its closing line, its advice and its page. */
#include "tables.h"

#include "usage/advice.h"
#include "usage/page.h"
#include "usage/report.h"
#include "usage/summary.h"

#define GIB (INT64_C(1) << 30)

/* What one node does throughout a run. */
struct load {
    double cpus, reserved;
    int64_t memory_gib, store_gib, spilled_gib, oom_kills;
    const char *gpus;
    int64_t silent_from_s, idle_from_s;
};

struct run {
    struct load loads[2];
    const char *outcome;
    int64_t seconds, gpus;
    bool has_waiting_work, is_ray_unseen, has_added_node;
};

static void add_sample(struct history *history, struct stay *stay, const struct load *load)
{
    json_auto_t *gpus = parse(load->gpus ? load->gpus : "[]");
    double cpus = load->idle_from_s && history->now > load->idle_from_s * 1000 ? 0.02 : load->cpus;
    struct message sample = {MESSAGE_SAMPLED,
                             .sampled = {(int64_t)(cpus * 5000), (int64_t)(cpus * 1000),
                                         load->memory_gib * GIB, load->memory_gib * GIB,
                                         load->store_gib * GIB, load->spilled_gib * GIB,
                                         load->oom_kills, gpus}};

    if (!load->silent_from_s || history->now <= load->silent_from_s * 1000)
        history_add_sample(history, stay, &sample, false);
}

/* Two nodes of 16 CPUs and 100 GiB, in a job of 4 hours. */
static json_t *report_of(struct run run)
{
    static const char *const names[] = {"n1", "n2"};
    struct history *history = history_new();
    json_t *report = record_new();
    struct stay stays[2];

    for (size_t i = 2; i-- > 0;) { /* the head need not report first */
        json_auto_t *reserved = record_new();

        history_add_node(history, &stays[i],
                         &(struct node_share){names[i], 16, run.gpus, 100 * GIB, 30 * GIB, i == 0,
                                              i && run.has_added_node});
        put_real(reserved, "cpus", run.loads[i].reserved);
        history_set_reserved(history, &stays[i], reserved);
    }
    if (!run.is_ray_unseen)
        history_set_waiting(history, run.has_waiting_work);
    for (int64_t now = 5000; now <= (run.seconds ? run.seconds : 9000) * 1000; now += 5000) {
        for (size_t i = 0; i < 2; i++)
            add_sample(history_at(history, now), &stays[i], &run.loads[i]);
    }
    put_text(report, "outcome", run.outcome ? run.outcome : "completed");
    put_number(report, "time_limit", 14400);
    report_put_history(report, history);
    put(report, "advice",
        advice_for(report, &(struct advice_facts){true, true, true, .gpu_type = "a40"}));
    history_free(history);
    return report;
}

#define FULL 15, 16, .memory_gib = 70
#define IDLE 0.05, 0, .memory_gib = 1
#define ONE_GPU_BUSY "[{'percent': 90}, {'percent': 0}]"

static void test_advice(void **state)
{
    const struct {
        struct run run;
        const char *lines, *reason;
    } cases[] = {
        {{.loads = {{FULL}, {FULL}}}, "", ""},
        {{.loads = {{FULL}, {IDLE}}}, "--nodes=1", "No work was seen on n2"},
        {{.loads = {{IDLE}, {FULL}}}, "", ""}, /* the head stays */
        {{{{FULL}, {FULL}}, .has_waiting_work = true}, "--ray-max-nodes=4", "94% busy"},
        {{{{FULL}, {FULL}}, .has_waiting_work = true, .has_added_node = true}, "", ""},
        {{{{FULL}, {FULL}}, .seconds = 1500}, "--time=0:40:00", "took 0:25:00 of its 4:00:00"},
        {{.loads = {{3, 2, 70}, {1, 5, 70}}},
         "--ntasks-per-node=1 --cpus-per-task=5 --mem=102400M",
         "at most 5"},
        {{.loads = {{1, 16, 70}, {0.05, 16, 70}}}, "", "smaller num_cpus"}, /* they must fit */
        {{.loads = {{15, 16, 10}, {15, 16, 20}}}, "--mem=30G", "more than 20.0 GiB"},
        {{.loads = {{15, 16, 10, 8}, {15, 16, 10}}}, "--mem=40G", ""}, /* or it would spill */
        {{.loads = {{15, 16, 95}, {FULL}}}, "--mem=150G", "95%"},
        {{.loads = {{FULL, .spilled_gib = 15}, {IDLE}}}, "--mem=150G", "spilled 15.0 GiB"},
        {{{{FULL}, {IDLE, .oom_kills = 1}}, .outcome = "failed"}, "--mem=200G", "ran out"},
        {{{{FULL, .gpus = ONE_GPU_BUSY}, {FULL, .gpus = ONE_GPU_BUSY}}, .gpus = 2},
         "--gpus-per-node=a40:1 --ntasks-per-node=1 --cpus-per-task=16 --mem=102400M",
         ""},
        {{{{FULL, .gpus = "[{'percent': 0}]"}, {FULL, .gpus = "[{'percent': 0}]"}}, .gpus = 1},
         "--ntasks-per-node=1 --cpus-per-task=16 --mem=102400M",
         "No GPU"},
        {{{{FULL}, {FULL}}, .outcome = "timeout"}, "--time=8:00:00", "still working"},
        {{{{FULL, .idle_from_s = 600}, {IDLE}}, .outcome = "timeout"}, "", "last 2:20:00"},

        /* The data does not support less. */
        {{.loads = {{FULL}, {0.05, 0, 30}}}, "", ""},  /* n2 holds data */
        {{.loads = {{1, 0, 70}, {1, 0, 70}}}, "", ""}, /* no task was seen */
        {{{{FULL}, {IDLE}}, .gpus = 2}, "", ""},
        {{{{IDLE}, {IDLE}}, .outcome = "failed"}, "", ""},
        {{{{IDLE}, {IDLE}}, .outcome = "running"}, "", ""},
        {{{{IDLE}, {IDLE}}, .seconds = 55}, "", ""},
        {{{{IDLE}, {IDLE}}, .is_ray_unseen = true}, "", ""},
        {{{{IDLE}, {IDLE}}, .has_added_node = true}, "", ""},
        {{.loads = {{IDLE}, {IDLE, .silent_from_s = 4000}}}, "", ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(cases[i].run);
        AUTO_STRV struct strv flags = {0};
        AUTO_FREE char *reasons = copy("");
        const json_t *advice;
        size_t k;

        json_array_foreach (json_object_get(report, "advice"), k, advice) {
            AUTO_STRV struct strv lines = get_strv(advice, "sbatch");

            for (size_t n = 0; n < lines.count; n++)
                strv_add(&flags, lines.items[n] + strlen("#SBATCH "));
            append(&reasons, "%s", get_text(advice, "reason"));
        }
        assert_words(&flags, cases[i].lines);
        assert_mentions(reasons, cases[i].reason);
        assert_true(*cases[i].lines || *cases[i].reason || !*reasons);
    }
}

static void test_the_closing_line(void **state)
{
    const struct {
        struct run run;
        const char *line;
    } cases[] = {
        {{.loads = {{8, 0, 50}, {4, 0, 10}}}, "CPUs 38%, peak memory 50%"},
        {{.loads = {{8, 0, 50}, {8, 0, 10, .silent_from_s = 100}}}, "CPUs 50%, peak memory 50%"},
        {{{{IDLE}, {IDLE}}, .gpus = 2},
         "CPUs 0.3%, GPUs unknown, peak memory 1%; the CPUs of n[1-2] stayed idle"},
        {{{{FULL, .gpus = ONE_GPU_BUSY}, {IDLE, .gpus = "[{'percent': 0}, {'percent': 0}]"}},
          .gpus = 2},
         "CPUs 47%, GPUs 22%, peak memory 70%; GPU 1 of n1, the CPUs and GPUs of n2 stayed idle"},
        {{.loads = {{FULL}, {FULL, .idle_from_s = 5}}}, "CPUs 47%, peak memory 70%"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *report = report_of(cases[i].run);
        AUTO_FREE char *line = summary_line(report);
        AUTO_FREE char *expected =
            format("usage of the allocation over 2:30:00: %s", cases[i].line);

        assert_string_equal(line, expected);
    }
}

static void test_a_gap_is_unknown_and_not_zero(void **state)
{
    json_auto_t *report = report_of((struct run){
        {{4, 8, 1, .silent_from_s = 10}, {2, 0, 1, .silent_from_s = 5}}, .seconds = 20, .gpus = 1});
    const json_t *series = json_object_get(report, "series");

    (void)state;
    assert_json(json_object_get(series, "cpus_used"), "[6.0, 8.0, null, null]");
    assert_json(json_object_get(series, "cpus_reserved"), "[8.0, 8.0, 8.0, 8.0]");
    assert_json(json_object_get(series, "gpus_used"), "[null, null, null, null]");
}

static void test_a_series_keeps_its_total_as_its_bins_widen(void **state)
{
    struct series series = series_new(48);
    double total = 0;
    int64_t now = 0;

    (void)state;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        int64_t ms = draw(0, 600000), value = draw(0, 64);

        series_add(&series, now, now + ms, (double)value);
        total += (double)(value * ms);
        now += ms;
        assert_true(series_total(&series) == total);
        assert_in_range(series_reach(&series, now), now > 240000 ? 25 : 0, 48);
    }
    free(series.sums);
}

static void test_nodes_that_come_and_go_take_no_more_room(void **state)
{
    struct history *history = history_new();
    json_auto_t *report = record_new();

    (void)state;
    for (int64_t job = 0; job < 1500; job++) {
        struct stay stay;

        history_add_node(history_at(history, job * 30000), &stay,
                         &(struct node_share){"n7", 4, .is_added = true});
        history_remove_node(history_at(history, job * 30000 + 12000), &stay, true);
    }
    report_put_history(report, history);
    history_free(history);

    const json_t *nodes = json_object_get(report, "nodes"),
                 *events = json_object_get(report, "events");
    assert_int_equal(json_array_size(nodes), 1);
    assert_int_equal(get_number(json_array_get(nodes, 0), "seconds"), 18000);
    assert_true(get_real(json_object_get(report, "usage"), "cpu_hours") == 20);
    assert_int_equal(get_number(report, "events_dropped"), 500);
    assert_json(json_array_get(events, 0),
                "{'seconds': 12, 'kind': 'lost', 'node': 'n7', 'text': 'n7 was lost'}");
    assert_int_equal(get_number(json_array_get(events, 999), "seconds"), 44982);
}

static void test_all_text_in_the_page_stays_text(void **state)
{
    static const char markup[] = "\"'><script>\033";
    json_auto_t *report = report_of((struct run){.loads = {{FULL}, {IDLE, .spilled_gib = 1}}});

    (void)state;
    put_text(report, "name", markup);
    put_text(report, "started", markup);
    put_text(json_array_get(json_object_get(report, "nodes"), 1), "name", markup);
    put_text(json_array_get(json_object_get(report, "events"), 0), "text", markup);
    put_text(json_array_get(json_object_get(report, "advice"), 0), "reason", markup);

    AUTO_FREE char *page = page_of_report(report), *text = summary_text(report);
    assert_mentions(page, "&#34;&#39;&#62;&#60;script&#62;?");
    assert_null(strstr(page, "<script"));
    assert_null(strchr(text, '\033'));
}

static void test_an_empty_history_makes_a_page(void **state)
{
    struct history *history = history_new();
    json_auto_t *report = record_new();

    (void)state;
    report_put_history(report, history);
    put(report, "advice",
        advice_for(report, &(struct advice_facts){true, true, true, .gpu_type = "a40"}));
    history_free(history);

    AUTO_FREE char *page = page_of_report(report);
    assert_mentions(page, "<dt>CPUs used</dt><dd>unknown</dd>");
    assert_null(strstr(page, "nan"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_advice),
        cmocka_unit_test(test_the_closing_line),
        cmocka_unit_test(test_a_gap_is_unknown_and_not_zero),
        cmocka_unit_test(test_a_series_keeps_its_total_as_its_bins_widen),
        cmocka_unit_test(test_nodes_that_come_and_go_take_no_more_room),
        cmocka_unit_test(test_all_text_in_the_page_stays_text),
        cmocka_unit_test(test_an_empty_history_makes_a_page),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
