/* What `scontrol -d show job` prints becomes each node's share, and the shares become steps. */
#include "tables.h"

#include "slurm/job.h"
#include "slurm/steps.h"

#define FACTS                                                                                      \
    "   UserId=alice(1000) GroupId=users(100) MCS_label=N/A\n"                                     \
    "   JobState=RUNNING Reason=None Dependency=(null)\n"                                          \
    "   Priority=9 Nice=0 Account=lab QOS=(null)\n"                                                \
    "   Requeue=1 Restarts=2 BatchFlag=1 Reboot=0 ExitCode=0:0\n"                                  \
    "   RunTime=1-00:01:05 TimeLimit=2-00:00:00 TimeMin=N/A\n"                                     \
    "   Partition=gpu AllocNode:Sid=login:77\n"                                                    \
    "   BatchHost=n1\n"                                                                            \
    "   NumNodes=2 NumCPUs=8 NumTasks=2 CPUs/Task=4 ReqB:S:C:T=0:0:*:*\n"
#define ON(nodes) "     Nodes=" nodes " CPU_IDs=0-3 Mem=1 GRES=\n"

static void test_a_whole_job(void **state)
{
    json_auto_t *job = job_parse("JobId=7 JobName=a HetJobId=9\n" FACTS
                                 "     Nodes=n1 CPU_IDs=0-1,4-5 Mem=1600 GRES=gpu:a40:2(IDX:0-1)\n"
                                 "   Comment=x JobState=FAILED\n"
                                 "UserId=bob(1001)\n",
                                 7);

    (void)state;
    assert_json(job, "{'id': 7, 'user': 'alice', 'uid': 1000, 'state': 'RUNNING', 'reason': 'None',"
                     " 'account': 'lab', 'qos': '', 'can_requeue': true, 'is_batch': true,"
                     " 'restarts': 2, 'time_limit': 172800,"
                     " 'seconds_run': 86465, 'partition': 'gpu', 'batch_host': 'n1', 'nodes': [{"
                     " 'name': 'n1', 'job': 7, 'cpu_ids': '0-1,4-5',"
                     " 'memory': 1677721600, 'gpus': 2, 'gpu_type': 'a40'}]}");
}

static void test_gpus(void **state)
{
    static const struct {
        const char *gres;
        int count;
        const char *type;
    } cases[] = {
        {"", 0, ""},
        {"gpu:2(IDX:0-1)", 2, ""},
        {"gpu:a40:2(IDX:0,3)", 2, "a40"},
        {"gpu:1g.5gb:3(IDX:0-2)", 3, "1g.5gb"},
        {"gpu:a40(CNT:2)", 2, "a40"},
        {"gpu(CNT:4)", 4, ""},
        {"gpu:a40:1(IDX:0),gpu:v100:2(IDX:2,3)", 3, ""},
        {"nic:2(IDX:0,1),gpu:h100:4(IDX:0-3),tmp(CNT:9)", 4, "h100"},
        {"shard:a40:3(0/4,3/4)", 0, ""},
        {"gpumem(CNT:16)", 0, ""},
        {"gpu(CNT:99999999999999999999)", 0, ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text = format("JobId=7\n Nodes=n1 CPU_IDs=0 Mem=0 GRES=%s", cases[i].gres);
        json_auto_t *job = job_parse(text, 7);
        const json_t *node = json_array_get(json_object_get(job, "nodes"), 0);

        assert_non_null(node);
        assert_int_equal(get_number(node, "gpus"), cases[i].count);
        assert_string_equal(get_text(node, "gpu_type"), cases[i].type);
    }
}

static void test_other_gres(void **state)
{
    static const char *const cases[][2] = {
        {"gres:gpu:4,gres:nic:2", "nic:2"},
        {"gres/tmp:9G,gres/gpu:a40:1,gres/gpumem:16", "tmp:9G,gpumem:16"},
        {"gres/gpu", ""},
        {"license/a:1,gres", ""},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text = format("JobId=7\n" ON("n1") "   TresPerNode=%s\n", cases[i][0]);
        json_auto_t *job = job_parse(text, 7);

        assert_string_equal(
            get_text(json_array_get(json_object_get(job, "nodes"), 0), "other_gres"), cases[i][1]);
    }
}

#define ARRAY                                                                                      \
    "JobId=8 ArrayJobId=7 ArrayTaskId=0 JobName=a\n" FACTS ON(                                     \
        "n1") "\n"                                                                                 \
              "JobId=7 ArrayJobId=7 ArrayTaskId=1 JobName=a\n" FACTS ON("n2")
#define HETEROGENEOUS                                                                              \
    "JobId=7 HetJobId=7 HetJobOffset=0 JobName=a\n" FACTS ON(                                      \
        "n1") "\n"                                                                                 \
              "JobId=8 HetJobId=7 HetJobOffset=1 JobName=a\n" FACTS ON("n[1-2]")

static void test_which_nodes_are_the_jobs(void **state)
{
    static const struct {
        const char *text;
        uint32_t id;
        const char *nodes; /* each NAME:JOB+COMPONENT; NULL if there is no such job */
    } cases[] = {
        {"JobId=7\n" ON("n[1-2]") ON("m9"), 7, "n1:7+0 n2:7+0 m9:7+0"},
        {"JobId=7\n   JobState=PENDING Reason=Resources\n", 7, ""},
        {ARRAY, 7, "n2:7+0"},
        {ARRAY, 0, "n1:8+0"},
        {HETEROGENEOUS, 7, "n1:7+0 n1:8+1 n2:8+1"},
        {HETEROGENEOUS, 0, "n1:7+0 n1:8+1 n2:8+1"},
        {ARRAY, 9, NULL},
        {"", 0, NULL},
        {"slurm_load_jobs error: Invalid job id specified\n", 7, NULL},
        {"JobId=7\n" ON("n[1-"), 7, NULL},
        {"JobId=7\n Nodes=n1 CPU_IDs=0 Mem=99999999999999999\n", 7, NULL},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *job = job_parse(cases[i].text, cases[i].id);
        AUTO_STRV struct strv nodes = {0};
        const json_t *node;
        size_t j;

        assert_int_equal(job != NULL, cases[i].nodes != NULL);
        json_array_foreach (json_object_get(job, "nodes"), j, node)
            strv_addf(&nodes, "%s:%d+%d", get_text(node, "name"), (int)get_number(node, "job"),
                      (int)get_number(node, "component"));
        assert_words(&nodes, cases[i].nodes ? cases[i].nodes : "");
    }
}

#define NODE(name, job, gpus) "{'name': '" #name "', 'job': " #job ", 'gpus': " #gpus "}"

static void test_steps(void **state)
{
    static const char *const cases[][2] = {
        {"[" NODE(n1, 7, 0) "," NODE(n2, 7, 0) "]", "--jobid=7 --nodelist=n[1-2] --nodes=2"},
        {"[" NODE(n1, 7, 2) "]", "--jobid=7 --nodelist=n1 --nodes=1 --gpus=2"},
        {"[{'name': 'n1', 'job': 7, 'gpus': 2, 'other_gres': 'nic:1'}]",
         "--jobid=7 --nodelist=n1 --nodes=1 --gpus=2 --gres=nic:1"},
        {"[" NODE(n1, 7, 1) "," NODE(n2, 7, 4) "," NODE(n3, 7, 1) "]",
         "--jobid=7 --nodelist=n1,n3 --nodes=2 --gres=gpu:1 "
         "--jobid=7 --nodelist=n2 --nodes=1 --gpus=4"},
        {"[{'name': 'n1', 'job': 7, 'component': 0}, {'name': 'n2', 'job': 8, 'component': 1}]",
         "--jobid=7 --het-group=0 --nodelist=n1 --nodes=1 "
         "--jobid=7 --het-group=1 --nodelist=n2 --nodes=1"},
        {"[" NODE(n1, 7, 0) "," NODE(n1, 8, 2) "," NODE(n2, 8, 2) "]",
         "--jobid=7 --nodelist=n1 --nodes=1 --jobid=8 --nodelist=n[1-2] --nodes=2 --gres=gpu:2"},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        json_auto_t *nodes = parse(cases[i][0]), *steps = steps_plan(nodes);
        AUTO_STRV struct strv placing = {0};
        const json_t *step;
        size_t j;

        json_array_foreach (steps, j, step) {
            AUTO_STRV struct strv flags = get_strv(step, "flags");

            assert_true(strv_contains(&flags, "--overlap"));
            assert_true(strv_contains(&flags, "--export=ALL"));
            for (char **flag = flags.items; *flag; flag++) {
                if (starts_with(*flag, "--job") || starts_with(*flag, "--node") ||
                    starts_with(*flag, "--g") || starts_with(*flag, "--het"))
                    strv_add(&placing, *flag);
            }
        }
        assert_words(&placing, cases[i][1]);
    }
}

static void test_with_private_nodes_the_request_is_all_that_is_known(void **state)
{
    json_auto_t *job =
        job_parse("JobId=7 JobName=a\n   NodeList=n1\n   NumNodes=1 NumTasks=3\n"
                  "   MinCPUsNode=1 MinMemoryCPU=1M\n   TresPerNode=gres/nic:2\n"
                  "   TresPerTask=cpu=2,gres/gpu:a40=2\n   NodeList=from-a-comment\n",
                  7);

    (void)state;
    assert_json(json_object_get(job, "nodes"),
                "[{'name': 'n1', 'job': 7, 'is_share_unknown': true, 'memory': 0,"
                " 'memory_per_cpu': 1048576, 'gpus': 0, 'all_gpus': 6, 'other_gres': 'nic:2'}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_whole_job),
        cmocka_unit_test(test_gpus),
        cmocka_unit_test(test_other_gres),
        cmocka_unit_test(test_which_nodes_are_the_jobs),
        cmocka_unit_test(test_steps),
        cmocka_unit_test(test_with_private_nodes_the_request_is_all_that_is_known),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
