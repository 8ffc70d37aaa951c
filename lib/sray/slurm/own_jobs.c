#include "slurm/own_jobs.h"

#include <inttypes.h>
#include <string.h>

#include "slurm/commands.h"
#include "slurm/job.h"
#include "slurm/lookup.h"
#include "slurm/squeue.h"
#include "util/clock.h"
#include "util/message.h"
#include "util/parse.h"

/* The name is last, since it is the user's text. */
#define COLUMNS "JobID:|,BatchHost:|,NumNodes:|,TimeUsed:|,TimeLeft:|,Name:"
enum column {
    ID,
    HOST,
    NODES,
    USED,
    LEFT,
    NAME,
    COLUMN_COUNT
};

static json_t *parse_line(char *line)
{
    char *cells[COLUMN_COUNT];
    int64_t id, number;

    if (!squeue_split_line(line, cells, COLUMN_COUNT, &id))
        return NULL;

    json_t *job = record_new();
    put_number(job, "id", id);
    put_text(job, "name", cells[NAME]);
    put_text(job, "batch_host", cells[HOST]);
    put_number(job, "node_count", parse_count(cells[NODES], &number) ? number : INT32_MAX);
    put_number(job, "seconds_run", parse_time(cells[USED], &number) ? number : 0);
    if (strcmp(cells[LEFT], "UNLIMITED") != 0) /* past its limit, a job has INVALID */
        put_number(job, "seconds_left", parse_time(cells[LEFT], &number) ? number : 0);
    return job;
}

json_t *own_jobs(const char *name)
{
    bool succeeded;
    AUTO_FREE char *answer = slurm_ask(&succeeded, "squeue", "--me", "--all", "--noheader",
                                       "--states=running", "--sort=i", "--Format=" COLUMNS, NULL);
    AUTO_STRV struct strv lines = strv_split(answer, "\n");
    json_t *jobs = list_new();

    if (!succeeded)
        die("cannot ask Slurm for your jobs: %s", answer);
    for (size_t i = 0; i < lines.count; i++) {
        json_auto_t *job = parse_line(lines.items[i]);

        if (job && (!name || text_is(job, "name", name)))
            list_add(jobs, json_incref(job));
    }
    return jobs;
}

static void add_cluster(json_t *clusters, const json_t *job, struct channel *channel)
{
    static const char *const of_status[] = {"job",  "step", "state", "node_count",
                                            "cpus", "gpus", "memory"};

    channel_send(channel, &(struct message){MESSAGE_GET_STATUS, .get_status.at_once = true});

    AUTO_MESSAGE struct message answer = channel_await(channel);
    if (!answer.source) /* it has just ended */
        return;
    channel_close(channel);
    if (answer.type != MESSAGE_STATUS)
        return;

    json_t *cluster = record_new(), *left = json_object_get(job, "seconds_left");
    for (size_t i = 0; i < LENGTH(of_status); i++)
        put(cluster, of_status[i],
            json_incref(json_object_get(answer.status.status, of_status[i])));
    put_text(cluster, "name", get_text(job, "name"));
    put(cluster, "seconds_left", left ? json_incref(left) : json_null());
    list_add(clusters, cluster);
}

/* Returns how many more of the job's steps are clusters. */
static int look_for(json_t *clusters, const json_t *job, const json_t *steps, int64_t step,
                    const char *site_range)
{
    struct finding found = lookup_search(job, steps, step, site_range, 0);
    int others = step == STEP_ANY && !found.is_forwarded ? found.others : 0;

    if (found.channel && (found.is_forwarded || others > 0))
        channel_close(found.channel);
    else if (found.channel)
        add_cluster(clusters, job, found.channel);
    else if (found.problem && !found.is_forwarded && step == STEP_ANY)
        say("warning: cannot tell whether job %" PRId64 " has a cluster: %s", get_number(job, "id"),
            found.problem);
    finding_clear(&found);
    return others;
}

static void add_clusters_of(json_t *clusters, const json_t *job, const char *site_range)
{
    int64_t id = get_number(job, "id");
    const json_t *step;
    size_t i;

    /* On one node every step starts on the batch host, so a large array costs Slurm nothing. */
    json_auto_t *at_first = get_number(job, "node_count") > 1 ? job_steps_of(id) : list_new();
    if (look_for(clusters, job, at_first, STEP_ANY, site_range) == 0)
        return;

    json_auto_t *steps = job_steps_of(id); /* more may have started during that search */
    json_array_foreach (steps, i, step)
        look_for(clusters, job, steps, get_number(step, "step"), site_range);
}

json_t *own_clusters(const json_t *jobs, const char *site_range)
{
    AUTO_STRV struct strv hosts = {0};
    json_t *clusters = list_new(), *listed;
    int64_t began = clock_ms();
    size_t i;

    json_array_foreach (jobs, i, listed)
        strv_add(&hosts, get_text(listed, "batch_host"));
    slurm_learn_addresses(&hosts);
    json_array_foreach (jobs, i, listed) {
        json_auto_t *job = json_copy(listed);

        /* A new job gets a few seconds to open its port, and those pass for all of them at once. */
        put_number(job, "seconds_run",
                   get_number(job, "seconds_run") + (clock_ms() - began) / 1000);
        add_clusters_of(clusters, job, site_range);
    }
    return clusters;
}
