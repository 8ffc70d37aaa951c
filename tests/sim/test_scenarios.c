/* Stories in the simulated world, each told as what is done and what the trace then shows. All the
 * world's invariants are checked too. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

#include <cmocka.h>

#define SCENARIO(name) static void name(__attribute__((unused)) void **state)
#define NODE(place) (&OWN_JOB->machines[place])
#define JOB(...) (&(struct options){.start_timeout_s = 120, .has_command = true, __VA_ARGS__})

static char *story;
static size_t story_size, story_read;

static int begin(void **state)
{
    (void)state;
    story_read = 0;
    world = (struct world){.random = 1, .trace = open_memstream(&story, &story_size)};
    return world.trace ? 0 : -1;
}

static int end(void **state)
{
    int result = fclose(world.trace);

    (void)state;
    free(story);
    world_clear();
    return result;
}

/* cmocka cuts a long message short. */
static void give_up(const char *why, const char *text)
{
    assert_int_equal(fflush(world.trace), 0);
    assert_true(fputs(story, stderr) >= 0);
    fail_msg("%s: %s", why, text);
}

static const char *find(const char *text, size_t from)
{
    assert_int_equal(fflush(world.trace), 0);
    if (world.broken)
        give_up("broken", world.broken);
    return strstr(story + from, text);
}

/* Runs until the trace shows `text`, after what was last expected. */
static void expect_within(int seconds, const char *text)
{
    int64_t latest = world.now + SECONDS(seconds);
    const char *found;

    while (!(found = find(text, story_read))) {
        if (!run_next(latest))
            give_up("not seen in time", text);
    }
    story_read = (size_t)(found - story) + strlen(text);
}

static void expect(const char *text)
{
    expect_within(20, text);
}

static void expect_no(const char *text)
{
    if (find(text, 0))
        give_up("not expected", text);
}

static void pass(int seconds)
{
    for (int64_t latest = world.now + SECONDS(seconds); run_next(latest);)
        continue;
}

static void start(const struct options *options)
{
    world_start(options, (struct config){.starts_at_once = true, .wants_dashboard = true});
}

static void start_until_ready(const struct options *options)
{
    start(options);
    expect("> ADMIT_ALL");
}

static void expect_success(void)
{
    command_end(OWN_JOB, 0);
    expect("100 > EXIT 0");
}

/* ---- Timing and lost connections ---- */

SCENARIO(test_a_suspended_start_does_not_time_out)
{
    start(JOB(.nodes = 3));
    expect("> ORDER a2 prepare");
    suspend_all(SECONDS(3600));
    expect("> ADMIT_ALL");
    expect_success();
    expect_no("SAY");
}

SCENARIO(test_suspended_time_is_not_idle_time)
{
    start_until_ready(JOB(.nodes = 2, .idle_timeout_s = 60));
    suspend_all(SECONDS(3600));
    pass(45);
    expect_no("SAY");
    expect_within(30, "SAY ending the job: Ray has been idle for 60 s");
    expect("> EXIT 0");
}

SCENARIO(test_a_cut_of_20_s_is_ridden_out)
{
    start_until_ready(JOB(.nodes = 3));
    fault_cut(NODE(1), SECONDS(20));
    expect("SAY warning: a1: the connection broke (Connection timed out); waiting for it");
    expect("SAY a1 is connected again; going on");
    expect_success();
}

SCENARIO(test_a_cut_for_good_fails_the_job)
{
    start_until_ready(JOB(.nodes = 3));
    fault_cut(NODE(1), FOREVER);
    pass(60);
    expect_no("CLOSE_PROXY");
    expect("SAY a1: lost touch");
    expect("> END_COMMAND");
    expect("> EXIT 125");
}

SCENARIO(test_an_old_answer_does_not_end_a_busy_job)
{
    start_until_ready(JOB(.nodes = 1, .idle_timeout_s = 60));
    pass(44);
    expect_no("SAY");
    story_read = story_size;
    expect("> ORDER a0 ask");
    while (!HEAD->server_socket.first) /* until "not busy" is on its way */
        assert_true(run_next(FOREVER));
    fault_cut(HEAD, SECONDS(19));
    work_for(SECONDS(100));
    pass(100);
    expect_no("idle for");
}

SCENARIO(test_a_frozen_node_is_named_and_lost)
{
    start_until_ready(JOB(.nodes = 3, .minimum = 2));
    fault_freeze_node(NODE(2), FOREVER);
    expect_within(80, "starting Ray again (1 of 3) on a2: its raylet stopped answering Ray");
    expect_within(40, "SAY warning: a2: sray's agent does not answer; the node is frozen");
    expect("SAY going on with 2 nodes");
    pass(30);
    expect_success();
}

SCENARIO(test_a_frozen_gcs_is_named_and_fails_the_job)
{
    start_until_ready(JOB(.nodes = 2));
    fault_freeze_gcs(FOREVER);
    expect("SAY warning: a0: Ray's GCS does not answer");
    expect_within(110, "SAY a0: Ray's GCS does not answer; it is frozen");
    expect("> EXIT 125");
}

SCENARIO(test_a_gcs_that_thaws_goes_on)
{
    start_until_ready(JOB(.nodes = 2));
    fault_freeze_gcs(SECONDS(40));
    expect("SAY warning: a0: Ray's GCS does not answer");
    expect_within(60, "SAY a0 answers again");
    expect_success();
}

SCENARIO(test_a_dead_dashboard_is_reported_as_gone)
{
    start_until_ready(JOB(.nodes = 2));
    fault_of_cluster("the dashboard dies", false);
    world.has_dashboard_died = true;
    expect("SAY warning: a0: the dashboard has died");
    assert_int_equal(world.core.dashboard, DASHBOARD_GONE);
    expect_success();
}

/* While slurmctld is down, the server runs srun again and again, and the core hears nothing. */
SCENARIO(test_agents_that_start_late_are_awaited)
{
    start(JOB(.nodes = 2));
    fault_defect(NODE(0), CALLS_LATE);
    fault_defect(NODE(1), CALLS_LATE);
    expect_within(35, "SAY still waiting for sray's agent to call on a[0-1]");
    expect_within(40, "> ADMIT_ALL");
    expect_success();
}

SCENARIO(test_agents_that_never_start_time_out)
{
    start(JOB(.nodes = 2));
    fault_defect(NODE(0), NEVER_CALLS);
    fault_defect(NODE(1), NEVER_CALLS);
    pass(115);
    expect_no("waited");
    expect("SAY a0: waited 120 s for sray's agent to call on a[0-1]");
    expect("> EXIT 125");
}

SCENARIO(test_a_loss_is_decided_while_slurmctld_is_down)
{
    start_until_ready(JOB(.nodes = 2));
    world.is_slurm_down = true;
    fault_kill_agent(NODE(1));
    expect("> ASK_SLURM 100");
    expect_within(5, "SAY a1: sray's agent was killed");
}

SCENARIO(test_a_shrink_is_named_as_the_cause)
{
    start_until_ready(JOB(.nodes = 4));
    fault_shrink(OWN_JOB, 2);
    expect("Slurm took a[2-3] from the job, which was made smaller");
    expect("> EXIT 125");
}

/* ---- Races and stale state ---- */

SCENARIO(test_a_new_start_does_not_revive_a_lost_node)
{
    start(JOB(.nodes = 3, .minimum = 2));
    fault_defect(HEAD, IS_SLOW);
    expect("< AGENT_SAID a0 failed slow");
    fault_kill_agent(NODE(2));
    expect("> ORDER a0 halt");
    expect("SAY going on with 2 nodes");
    expect("> ADMIT_ALL");
    expect_no("ORDER a2 halt");
}

/* Its failure is not of Ray, so ending Ray cannot mend it. */
SCENARIO(test_a_new_start_does_not_revive_a_node_that_failed_its_survey)
{
    start(JOB(.nodes = 1));
    fault_defect(HEAD, IS_SLOW);
    fault_freeze_ray(HEAD, SECONDS(10));
    expect("> ORDER a0 prepare");

    struct machine *joiner = joined_job_start(JOB(.nodes = 1))->machines;
    expect("> ORDER b0 survey");
    fault_freeze_node(joiner, SECONDS(60)); /* so that the story can speak for it */
    expect("< AGENT_SAID a0 failed slow");
    supervisor_step((struct event){
        EVENT_AGENT_SAID, .id = joiner->node->id,
        .message = &(struct message){MESSAGE_FAILED, .failed.text = "cannot make its folder"}});
    expect("> ORDER a0 halt");
    expect("> TELL 101 failed: b0: cannot make its folder");
    expect_no("ORDER b0 halt");
}

SCENARIO(test_a_preempted_job_outlasts_its_driver)
{
    start(JOB(.nodes = 2));
    expect("prepared");
    client_start(HEAD, true, false);
    expect("> ADMIT_ALL");
    fault_preempt_job(OWN_JOB, SECONDS(100));
    expect("a0 failed for-good: Slurm ended Ray with SIGTERM");
    command_end(OWN_JOB, COMMAND_FAILURE);
    expect("SAY the job is being preempted");
    expect_within(110, "< ENDING_SIGNAL");
    expect("> EXIT 3");
}

SCENARIO(test_a_script_is_ended_before_sray_start_hears_of_the_failure)
{
    start(JOB(.nodes = 1));
    fault_defect(HEAD, LACKS_RAY);
    caller_start((struct message){.type = MESSAGE_BRING_UP}, false);
    expect("> END_COMMAND");
    expect("> ANSWER #0 failed");
}

SCENARIO(test_ask_has_a_deadline)
{
    start_until_ready(JOB(.nodes = 2));
    fault_freeze_ray(HEAD, FOREVER);
    command_end(OWN_JOB, 0);
    expect("> ORDER a0 ask");
    expect_within(150, "SAY a0: the head does not answer; it is frozen");
    expect("> EXIT 125");
}

SCENARIO(test_start_services_has_a_deadline)
{
    start(JOB(.nodes = 2));
    fault_defect(HEAD, SERVICES_HANG);
    caller_start((struct message){.type = MESSAGE_BRING_UP}, false);
    expect("> ORDER a0 start-services");
    expect_within(121, "the dashboard and Ray Client's server have not started after 120 s");
    expect("> ADMIT_ALL");
    expect("> ANSWER #0 status");
}

SCENARIO(test_gpus_per_node_follows_joins_and_leaves)
{
    start(JOB(.nodes = 2, .minimum = 1));
    NODE(0)->has.gpus = 8;
    NODE(1)->has.gpus = 4;
    expect("> ADMIT_ALL");
    assert_int_equal(world.core.totals.fewest_gpus, 4);

    struct job *job = joined_job_start(JOB(.nodes = 1));
    job->machines[0].has.gpus = 1;
    expect("101 > RUN_COMMAND");
    assert_int_equal(world.core.totals.fewest_gpus, 1);
    pass(1);
    command_end(job, 0);
    expect("101 > EXIT 0");
    assert_int_equal(world.core.totals.fewest_gpus, 4);
    fault_kill_agent(NODE(1));
    expect("SAY going on with 1 node");
    assert_int_equal(world.core.totals.fewest_gpus, 8);
}

SCENARIO(test_each_joined_job_gets_a_warning_once)
{
    struct message warning = {MESSAGE_WARNING, .warning.text = "/dev/shm is small"};

    start_until_ready(JOB(.nodes = 1));
    fault_of_cluster("/dev/shm is small everywhere", false);
    for (int i = 0; i < 3; i++) {
        struct job *job = joined_job_start(JOB(.nodes = 2));
        AUTO_FREE char *line = format("%u > SAY warning: %c0: /dev/shm is small", job->id, 'b' + i);

        expect("> RUN_COMMAND");
        link_send(&job->machines[0].socket, warning);
        expect(line);
        link_send(&job->machines[1].socket, warning);
        pass(1);
        command_end(job, 0);
        expect("> FORGET");
    }
    expect_no("1: /dev/shm");
}

SCENARIO(test_a_step_that_joins_early_does_not_hide_a_failed_start)
{
    start(JOB(.nodes = 1));
    joined_job_start(&(struct options){.nodes = 1, .start_timeout_s = 120, .starts_ray = true});
    fault_defect(HEAD, LACKS_RAY);
    expect("SAY a0: python has no Ray");
    expect("100 > EXIT 125");
}

SCENARIO(test_a_raylet_that_dies_as_the_command_ends_fails_nothing)
{
    world_start(JOB(.nodes = 2), (struct config){.starts_at_once = true, .shuns_dashboard = true});
    expect("> ADMIT_ALL");
    fault_kill_raylet(NODE(1));
    expect("< AGENT_SAID a1 failed");
    expect_success();
}

SCENARIO(test_an_exposed_token_ends_the_cluster_though_its_job_leaves)
{
    start_until_ready(JOB(.nodes = 1));

    struct job *job = joined_job_start(JOB(.nodes = 1));
    fault_defect(job->machines, EXPOSES_TOKEN);
    expect("< AGENT_SAID b0 failed exposed");
    fault_kill_leader(job);
    expect("SAY the token may be known to another user, so the cluster ends: b0");
    expect("100 > EXIT 125");
}

/* ---- Growing, draining and requeueing ---- */

static void start_with_pool(int64_t max)
{
    world_start(JOB(.nodes = 1), (struct config){.starts_at_once = true, .scale_limit = 100});
    expect("> ADMIT_ALL");
    load_scale(POOL_CPU, 0, max, SECONDS(10));
    pass(1);
}

SCENARIO(test_a_burst_gets_nodes_and_gives_them_back)
{
    start_with_pool(2);
    load_add(30, 0, SECONDS(100));
    expect_within(5, "> SUBMIT_JOB");
    expect_within(60, "joined the cluster, which now has 3 nodes");
    expect_within(150, "left the cluster, which now has 1 node: it was idle");
    expect_success();
    assert_int_equal(world.job_count, 3);
}

static void shrink_with_exit_taking(int seconds)
{
    start_with_pool(1);
    load_add(30, 0, SECONDS(100));
    expect_within(60, "joined the cluster, which now has 2 nodes");
    world.jobs[1].machines[0].more_exit_ms = SECONDS(seconds);
}

SCENARIO(test_a_drained_raylet_leaves_the_gcs_before_it_exits)
{
    shrink_with_exit_taking(12);
    expect_within(150, "left the cluster, which now has 1 node: it was idle");
    expect_success();
    expect_no("warning");
}

SCENARIO(test_a_drained_raylet_that_never_exits_is_noticed)
{
    shrink_with_exit_taking(10000);
    world.seen.faults = true;
    expect_within(200, "its raylet stopped answering Ray");
    expect_success();
}

SCENARIO(test_a_full_queue_gets_one_job_which_ends_with_the_cluster)
{
    start_with_pool(6);
    world.slurm.full_until = FOREVER;
    load_add(30, 0, SECONDS(1000));
    pass(600);
    assert_int_equal(world.job_count, 2);
    assert_true(world.jobs[1].is_pending);
    expect_success();
    assert_false(world.jobs[1].is_pending);
}

SCENARIO(test_work_that_fits_no_pool_submits_nothing)
{
    start_with_pool(6);
    load_add(30, 1, SECONDS(300));
    pass(300);
    expect_no("SUBMIT_JOB");
}

SCENARIO(test_refusals_pause_the_pool)
{
    start_with_pool(6);
    world.slurm.refuses_until = FOREVER;
    load_add(30, 0, SECONDS(1000));
    expect("the pool cpu will try again: Slurm refused its job: a limit");
    pass(180);
    expect_no("is paused");
    expect_within(60, "the pool cpu is paused after 5 refusals");
    expect_success();
}

SCENARIO(test_a_job_that_is_made_long_after_sbatch_gave_up_counts)
{
    start_with_pool(1);
    world.slurm.full_until = FOREVER;
    world.slurm.making_time = SECONDS(30);
    load_add(30, 0, SECONDS(1000));
    pass(300);
    assert_int_equal(world.job_count, 2);
    assert_true(world.jobs[1].is_pending);
}

SCENARIO(test_a_job_whose_id_is_unknown_ends_with_the_cluster)
{
    start_with_pool(1);
    world.slurm.full_until = FOREVER;
    world.slurm.making_time = 1;
    load_add(30, 0, SECONDS(1000));
    expect("did not answer sbatch");
    expect_success();
    assert_int_equal(world.job_count, 2);
    assert_false(world.jobs[1].is_pending);
}

SCENARIO(test_a_joined_job_drains_in_time_and_keeps_its_driver)
{
    start_until_ready(JOB(.nodes = 1));

    struct job *job = joined_job_start(JOB(.nodes = 1, .time_limit_s = 300));
    expect("b0 of job 101 joined");
    job->machines[0].has_driver = true;
    pass(230);
    expect_no("draining");
    expect_within(30, "draining b0 of job 101: its job is near its time limit");
    pass(42);
    expect_no("left the cluster");
    expect_within(60, "left the cluster");
}

SCENARIO(test_a_warned_driver_saves_its_work_before_the_requeue)
{
    world_start(JOB(.nodes = 2, .time_limit_s = 600, .handles_warning = true),
                (struct config){.starts_at_once = true, .requeue_ms = SECONDS(200)});
    pass(390);
    expect_no("warning the program");
    expect("> HOLD_COMMAND");
    expect_within(100, "the driver has saved its work");
    expect("> REQUEUE");
}

/* ---- Looking into a cluster ---- */

SCENARIO(test_a_frozen_node_delays_only_the_first_view)
{
    start_until_ready(JOB(.nodes = 3));
    fault_freeze_node(NODE(1), SECONDS(15));
    caller_start((struct message){.type = MESSAGE_GET_VIEW}, false);
    expect("< AGENT_SAID a2 looked");
    expect_within(1, "> ANSWER #0 result");
    assert_true(node_is_silent(&world.core, NODE(1)->node, QUESTION_VIEW));
    assert_false(node_is_silent(&world.core, NODE(2)->node, QUESTION_VIEW));
    expect("< AGENT_SAID a1 looked");
    assert_false(node_is_silent(&world.core, NODE(1)->node, QUESTION_VIEW));
    expect_success();
}

SCENARIO(test_a_job_that_times_out_saves_its_stacks_and_its_report)
{
    world_start(JOB(.nodes = 2, .time_limit_s = 900),
                (struct config){.starts_at_once = true, .says_usage = true, .writes_report = true});
    expect_within(610, "> WRITE_REPORT");
    pass(260);
    expect_no("take-stacks");
    expect_within(30, "> SAVE_STACKS");
    expect_within(40, "> SAY_USAGE");
    expect("> EXIT");
    assert_int_equal(world.seen.written_outcome, OUTCOME_TIMEOUT);
}

SCENARIO(test_a_job_that_was_given_more_time_saves_its_stacks_later)
{
    start_until_ready(JOB(.nodes = 2, .time_limit_s = 300));
    slurm_set_time_limit(OWN_JOB, SECONDS(600));
    pass(560);
    expect_no("take-stacks");
    expect_within(40, "> SAVE_STACKS");
}

SCENARIO(test_a_report_that_hangs_does_not_change_the_status)
{
    world_start(JOB(.nodes = 1), (struct config){.starts_at_once = true, .writes_report = true});
    expect("> ADMIT_ALL");
    fault_of_cluster("the report's file system hangs", false);
    world.does_disk_hang = true;
    command_end(OWN_JOB, 0);
    expect_within(40, "SAY warning: the report may be missing");
    expect("> EXIT 0");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)
    const struct CMUnitTest tests[] = {
        TEST(test_a_suspended_start_does_not_time_out),
        TEST(test_suspended_time_is_not_idle_time),
        TEST(test_a_cut_of_20_s_is_ridden_out),
        TEST(test_a_cut_for_good_fails_the_job),
        TEST(test_an_old_answer_does_not_end_a_busy_job),
        TEST(test_a_frozen_node_is_named_and_lost),
        TEST(test_a_frozen_gcs_is_named_and_fails_the_job),
        TEST(test_a_gcs_that_thaws_goes_on),
        TEST(test_a_dead_dashboard_is_reported_as_gone),
        TEST(test_agents_that_start_late_are_awaited),
        TEST(test_agents_that_never_start_time_out),
        TEST(test_a_loss_is_decided_while_slurmctld_is_down),
        TEST(test_a_shrink_is_named_as_the_cause),
        TEST(test_a_new_start_does_not_revive_a_lost_node),
        TEST(test_a_new_start_does_not_revive_a_node_that_failed_its_survey),
        TEST(test_a_preempted_job_outlasts_its_driver),
        TEST(test_a_script_is_ended_before_sray_start_hears_of_the_failure),
        TEST(test_ask_has_a_deadline),
        TEST(test_start_services_has_a_deadline),
        TEST(test_gpus_per_node_follows_joins_and_leaves),
        TEST(test_each_joined_job_gets_a_warning_once),
        TEST(test_a_step_that_joins_early_does_not_hide_a_failed_start),
        TEST(test_a_raylet_that_dies_as_the_command_ends_fails_nothing),
        TEST(test_an_exposed_token_ends_the_cluster_though_its_job_leaves),
        TEST(test_a_burst_gets_nodes_and_gives_them_back),
        TEST(test_a_drained_raylet_leaves_the_gcs_before_it_exits),
        TEST(test_a_drained_raylet_that_never_exits_is_noticed),
        TEST(test_a_full_queue_gets_one_job_which_ends_with_the_cluster),
        TEST(test_work_that_fits_no_pool_submits_nothing),
        TEST(test_refusals_pause_the_pool),
        TEST(test_a_job_that_is_made_long_after_sbatch_gave_up_counts),
        TEST(test_a_job_whose_id_is_unknown_ends_with_the_cluster),
        TEST(test_a_joined_job_drains_in_time_and_keeps_its_driver),
        TEST(test_a_warned_driver_saves_its_work_before_the_requeue),
        TEST(test_a_frozen_node_delays_only_the_first_view),
        TEST(test_a_job_that_times_out_saves_its_stacks_and_its_report),
        TEST(test_a_job_that_was_given_more_time_saves_its_stacks_later),
        TEST(test_a_report_that_hangs_does_not_change_the_status),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
