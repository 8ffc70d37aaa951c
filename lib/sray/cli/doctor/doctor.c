/* sray doctor: examines this host, or each node of a job, which need not have a cluster. */
#include "cli/doctor/doctor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/agent.h"
#include "cli/arguments.h"
#include "cli/doctor/examine.h"
#include "cli/doctor/rules.h"
#include "cli/target.h"
#include "ray/client_env.h"
#include "slurm/auth.h"
#include "slurm/lookup.h"
#include "slurm/remote.h"
#include "slurm/settings.h"
#include "util/env.h"
#include "util/io.h"
#include "util/message.h"
#include "util/process.h"

enum {
    ANSWERS_MAX = 256 << 20
};

/* The site's default, or else the one that a script here would get. */
static void put_python(json_t *order, json_t *verdicts, const json_t *settings)
{
    if (setting(settings, OPTION_LAUNCHER) || setting(settings, OPTION_SETUP)) {
        verdict_set_fix(
            verdict_add(verdicts, LEVEL_WARNING, "Ray",
                        "not examined, since the site's launcher= or setup= provides it"),
            "try it with `srun --ray-cluster ray status`");
        return;
    }
    json_auto_t *client_env = client_env_from_settings(settings);
    const char *name = get_text_or(client_env, "python", "python3");
    AUTO_FREE char *path = process_find(name, getenv("PATH"), get_text(order, "directory"));

    put_text(order, "python", path ? path : name);
}

/* NULL in a folder that this user cannot write. */
static char *make_marker(const char *directory)
{
    AUTO_FREE char *path = format("%s/.sray-doctor.XXXXXX", directory);
    int fd = mkstemp(path);

    if (fd < 0)
        return NULL;
    close_fd(&fd);
    return copy(path);
}

/* Each node prints its verdicts, one to a line. */
static char *ask_nodes(const json_t *job, json_t *order)
{
    json_auto_t *where = json_deep_copy(job);
    AUTO_FREE char *marker = make_marker(get_text(order, "directory"));
    int answers = memfd_create("sray-doctor", MFD_CLOEXEC);
    json_t *node;
    size_t i;

    if (answers < 0)
        die("cannot collect the nodes' answers: %s", strerror(errno));
    put_number(where, "job", get_number(job, "id"));
    json_array_foreach (json_object_get(where, "nodes"), i, node)
        put_number(node, "job_gpus", get_number(node, "gpus"));
    put_number(order, "job", get_number(job, "id"));
    put_text(order, "marker", marker);

    AUTO_FREE char *encoded = record_encode(order);
    /* Its status adds nothing to the list of the nodes that did not answer. */
    (void)remote_run(where, &(struct remote){.arguments = (char *[]){"_examine", encoded, NULL},
                                             .on_all_nodes = true,
                                             .output = answers});
    if (marker && unlink(marker) < 0)
        say("warning: cannot remove %s: %s", marker, strerror(errno));

    char *text = lseek(answers, 0, SEEK_SET) == 0 ? read_all(answers, ANSWERS_MAX, NULL) : NULL;
    if (!text)
        die("cannot read the nodes' answers: %s", strerror(errno));
    close_fd(&answers);
    return text;
}

static json_t *sort_by_node(const char *answers)
{
    AUTO_STRV struct strv lines = strv_split(answers, "\n");
    json_t *by_node = record_new();

    for (size_t i = 0; i < lines.count; i++) {
        json_t *verdict = record_decode(lines.items[i], strlen(lines.items[i]));
        const char *name = get_text(verdict, "node");

        if (!verdict) /* such as a task prolog's greeting */
            continue;
        if (!json_object_get(by_node, name))
            put(by_node, name, list_new());
        list_add(json_object_get(by_node, name), verdict);
    }
    return by_node;
}

static void examine_job(json_t *verdicts, const json_t *job, json_t *order)
{
    AUTO_FREE char *answers = ask_nodes(job, order);
    json_auto_t *by_node = sort_by_node(answers);
    json_t *node, *verdict;
    size_t i, j;

    json_array_foreach (json_object_get(job, "nodes"), i, node) {
        const char *name = get_text(node, "name");
        json_t *answer = json_object_get(by_node, name);

        if (!answer) {
            verdict =
                verdict_add(verdicts, LEVEL_PROBLEM, "sray", "%s did not run", process_self());
            verdict_set_fix(verdict, "an admin installs sray at that path on every node");
            put_text(verdict, "node", name);
            continue;
        }
        json_array_foreach (answer, j, verdict)
            list_add(verdicts, json_incref(verdict));
        json_array_clear(answer); /* two components of a job can share a node */
    }
    check_agreement(verdicts);
}

static json_t *order_new(json_t *verdicts)
{
    AUTO_FREE char *directory = getcwd(NULL, 0);
    json_t *order = record_new(), *settings = examine_site(verdicts);

    if (!directory)
        die("cannot tell the working directory: %s", strerror(errno));
    put(order, "settings", settings);
    put_flag(order, "has_munge", auth_follow_site()); /* the nodes inherit its socket */
    put_text(order, "directory", directory);
    put_python(order, verdicts, settings);
    return order;
}

int doctor_main(int argc, char **argv)
{
    struct usage usage = {.purpose =
                              "Say what is wrong with this site or environment, and the fix."};
    const char *name = arguments_parse(argc, argv, &usage).job;
    int64_t step;

    if (getenv_number("SLURM_PROCID", 0) > 0) /* under srun, the first task examines all nodes */
        return EXIT_SUCCESS;
    if (!name)
        name = getenv_or("SLURM_JOB_ID", NULL);

    AUTO_FREE char *id = name ? target_job_id(name) : NULL;
    json_auto_t *job = id ? lookup_running_job(id, &step) : NULL;
    json_auto_t *verdicts = list_new(), *order = order_new(verdicts);
    if (job)
        examine_job(verdicts, job, order);
    else
        examine_node(verdicts, order);

    AUTO_FREE char *report = verdicts_describe(verdicts);
    print("%s", report);
    if (!job)
        print("\nThat is this host alone. To examine compute nodes: srun -N2 sray doctor\n");
    return verdicts_count(verdicts, LEVEL_PROBLEM) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* `sray _examine JOB ORDER` */
int examine_main(int argc, char **argv)
{
    json_auto_t *order = argc == 3 ? record_decode(argv[2], strlen(argv[2])) : NULL;
    json_auto_t *verdicts = list_new();
    json_t *verdict;
    size_t i;

    if (!order)
        die_usage("_examine is for sray's own use");
    examine_node(verdicts, order);
    json_array_foreach (verdicts, i, verdict) {
        put_text(verdict, "node", own_node_name());

        AUTO_FREE char *line = record_encode(verdict);
        print("%s\n", line);
    }
    return EXIT_SUCCESS;
}
