/* A pool's flags, the line that submits its jobs, their size, and Slurm's listing of them. */
#include "tables.h"

#include "slurm/pool_job.h"
#include "slurm/pool_size.h"
#include "slurm/sbatch_flags.h"
#include "slurm/squeue.h"

static struct strv flags_from(const char *line, char **problem)
{
    AUTO_STRV struct strv words = strv_split(line, " ");
    struct strv flags = {0};

    *problem = sbatch_flags_read(words.items, &flags);
    return flags;
}

static void test_flags_get_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"-p gpu -c4 --mem 8G", "--partition=gpu --cpus-per-task=4 --mem=8G"},
        {"-HOt5 --exclusive -N 2", "--hold --overcommit --time=5 --exclusive --nodes=2"},
        {"--comment=--array --wait-all-nodes=1", "--comment=--array --wait-all-nodes=1"},
        {"--export ALL --ray-args --num-cpus=1", "--export=ALL --ray-args=--num-cpus=1"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *problem = NULL;
        AUTO_STRV struct strv flags = flags_from(cases[i][0], &problem);

        assert_null(problem);
        assert_words(&flags, cases[i][1]);
    }
}

static void test_refused_flags(void **state)
{
    static const char *const cases[][2] = {
        {"--arr=1-2", "--array"},    {"-Ha1", "--array"},
        {"-J x", "--job-name"},      {"--cluster=b", "--clusters"},
        {"--wr true", "--wrap"},     {"--exclusive job.sh", "'job.sh' is not a flag"},
        {"-N1 : -N1", "':' is not"}, {"-\xc3\xa9", "is not a flag of sbatch"},
        {"--deadline=1", "sets it"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *problem = NULL;
        AUTO_STRV struct strv flags = flags_from(cases[i][0], &problem);

        assert_mentions(problem, cases[i][1]);
    }
}

static void test_a_job_ends_with_the_cluster(void **state)
{
    static const struct {
        const char *flags;
        int64_t seconds;
        const char *end;
    } cases[] = {
        {"-t 60", 36000, "--time=60 --deadline=now+36000seconds --time-min=60"},
        {"-t 1-0", 3600, "--time=1-0 --deadline=now+3600seconds --time-min=30"},
        {"-c1", 36000, "--cpus-per-task=1 --deadline=now+36000seconds --time-min=10"},
        {"-c1", 0, "--output=50%%.out --cpus-per-task=1"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *problem = NULL;
        AUTO_STRV struct strv flags = flags_from(cases[i].flags, &problem);
        AUTO_STRV struct strv line = pool_job_line(&flags, "name", "50%.out", cases[i].seconds);
        AUTO_FREE char *text = strv_join(&line, " ");

        assert_string_equal(text + strlen(text) - strlen(cases[i].end), cases[i].end);
    }
}

static void test_sizes(void **state)
{
    static const struct {
        const char *flags, *processors, *nodes;
        struct pool_size size;
    } cases[] = {
        {"-c4", "4", "n1", {1, 4, 0, 2000}},
        {"-c4 --mem=1G --gres=nic:3,gpu:a40:2", "4", "n1", {1, 4, 2, 1024}},
        {"-N2 -G3 --mem-per-gpu=100", "2", "n[1-2]", {2, 1, 2, 200}},
        {"-n3 --gpus-per-task=1 --cpus-per-gpu=2", "3", "n1", {1, 6, 3, 3000}},
        {"--exclusive --mem=0", "32", "n1", {1, 32, 4, 64000}},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *problem = NULL;
        AUTO_STRV struct strv flags = flags_from(cases[i].flags, &problem);
        AUTO_FREE char *trial =
            format("sbatch: Job 7 to start at 2027-01-01T00:00:00 using %s processors on nodes %s "
                   "in partition main",
                   cases[i].processors, cases[i].nodes);
        struct pool_facts facts = {trial, "NodeName=n1 Gres=gpu:a40:4(S:0-1) RealMemory=64000",
                                   "PartitionName=main DefMemPerCPU=500", ""};
        struct pool_size size = pool_size_from(&flags, &facts);

        size.memory >>= 20;
        assert_memory_equal(&size, &cases[i].size, sizeof(size));
    }
}

static void test_listed_jobs(void **state)
{
    char pending[] = "7|PENDING|N/A|N/A|QOSMaxJobs|ray-1", running[] = "8|RUNNING|160|90|None|a|b";
    char cut[] = "9|RUNNING|160", other[] = "the rest of a name|||||";
    struct listed_job job;

    (void)state;
    assert_true(squeue_parse_job(pending, "ray-1", 100, &job));
    assert_true(job.id == 7 && job.state == LISTED_WAITING && job.left_ms == -1);
    assert_true(job.is_of_pool && !job.is_preempted);
    assert_string_equal(job.reason, "QOSMaxJobs");
    assert_true(squeue_parse_job(running, "a", 100, &job));
    assert_true(job.state == LISTED_RUNNING && job.left_ms == 60000);
    assert_true(!job.is_of_pool && job.is_preempted);
    assert_false(squeue_parse_job(cut, "a", 100, &job));
    assert_false(squeue_parse_job(other, "a", 100, &job));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_flags_get_one_spelling),
        cmocka_unit_test(test_refused_flags),
        cmocka_unit_test(test_a_job_ends_with_the_cluster),
        cmocka_unit_test(test_sizes),
        cmocka_unit_test(test_listed_jobs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
