#include "slurm/job.h"

#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "util/hostlist.h"
#include "values.h"

static int64_t number_field(const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);

    return strtoll(value, NULL, 10);
}

static void copy_field(json_t *record, const char *name, const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);

    put_text(record, name, value);
}

/* One GRES: gpu:2(IDX:0-1), gpu:a40:2(IDX:0,3) or gpu:a40(CNT:2). */
static int64_t count_gpus(const char *gres, json_t *node)
{
    AUTO_FREE char *head = copy_part(gres, strcspn(gres, "("));
    AUTO_STRV struct strv parts = strv_split(head, ":");
    const char *counted = strstr(gres, "(CNT:");
    int64_t count = 0;

    if (parts.count == 0 || strcmp(parts.items[0], "gpu") != 0)
        return 0;
    if (counted)
        count = strtoll(counted + strlen("(CNT:"), NULL, 10);
    else if (!parse_count(parts.items[parts.count - 1], &count))
        return 0;
    if (parts.count > (counted ? 1 : 2))
        put_text(node, "gpu_type", parts.items[1]);
    return count;
}

static void put_gpus(json_t *node, const char *line)
{
    AUTO_FREE char *list = slurm_field(line, "GRES");
    int64_t gpus = 0;
    int kinds = 0;

    for (const char *rest = list; *rest; rest += *rest == ',') {
        size_t length = strcspn(rest, ",(");

        if (rest[length] == '(')
            length += strcspn(rest + length, ")");
        length += strcspn(rest + length, ",");

        AUTO_FREE char *gres = copy_part(rest, length);
        int64_t count = count_gpus(gres, node);
        gpus += count > 0 && count <= INT16_MAX ? count : 0;
        kinds += count > 0;
        rest += length;
    }
    if (kinds > 1)
        json_object_del(node, "gpu_type");
    put_number(node, "gpus", gpus);
}

/* A line such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=1600 GRES=gpu:a40:2(IDX:0-1)". */
static bool add_nodes(json_t *nodes, const char *line, const char *header)
{
    AUTO_FREE char *list = slurm_field(line, "Nodes");
    AUTO_STRV struct strv names = {0};
    int64_t megabytes = number_field(line, "Mem");

    if (!hostlist_expand(list, &names) || megabytes < 0 || megabytes > INT32_MAX ||
        json_array_size(nodes) > HOSTLIST_MAX)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        json_t *node = record_new();

        put_text(node, "name", names.items[i]);
        put_number(node, "job", number_field(header, "JobId"));
        if (number_field(header, "HetJobId"))
            put_number(node, "component", number_field(header, "HetJobOffset"));
        copy_field(node, "cpu_ids", line, "CPU_IDs");
        put_number(node, "memory", megabytes << 20);
        put_gpus(node, line);
        list_add(nodes, node);
    }
    return true;
}

/* From "TresPerNode=gres/gpu:4,gres/nic:2", where older releases write "gres:". */
static void put_other_gres(json_t *nodes, const char *line, const char *header)
{
    AUTO_FREE char *list = slurm_field(line, "TresPerNode");
    AUTO_STRV struct strv asked = strv_split(list, ","), others = {0};
    json_t *node;
    size_t i;

    for (i = 0; i < asked.count; i++) {
        if (!starts_with(asked.items[i], "gres/") && !starts_with(asked.items[i], "gres:"))
            continue;
        const char *gres = asked.items[i] + strlen("gres/");

        if (strcspn(gres, ":=") != strlen("gpu") || !starts_with(gres, "gpu"))
            strv_add(&others, gres);
    }
    AUTO_FREE char *joined = others.count ? strv_join(&others, ",") : NULL;
    json_array_foreach (nodes, i, node) {
        if (get_number(node, "job") == number_field(header, "JobId"))
            put_text(node, "other_gres", joined);
    }
}

static void put_owner(json_t *job, const char *line)
{
    AUTO_FREE char *owner = slurm_field(line, "UserId"); /* alice(1000) */
    const char *uid = strrchr(owner, '(');

    if (uid) {
        put_textf(job, "user", "%.*s", (int)(uid - owner), owner);
        put_number(job, "uid", strtoll(uid + 1, NULL, 10));
    }
}

/* A job's name, comment and paths are its owner's text, and may look like fields. So a field
 * counts only at the start of its line, and only the first time. */
static void read_fact(json_t *job, const char *line)
{
    if (starts_with(line, "UserId=") && !json_object_get(job, "uid")) {
        put_owner(job, line);
    } else if (starts_with(line, "JobState=") && !json_object_get(job, "state")) {
        copy_field(job, "state", line, "JobState");
        copy_field(job, "reason", line, "Reason");
    } else if (starts_with(line, "Partition=") && !json_object_get(job, "partition")) {
        copy_field(job, "partition", line, "Partition");
    } else if (starts_with(line, "RunTime=") && !json_object_get(job, "seconds_run")) {
        AUTO_FREE char *time = slurm_field(line, "RunTime");
        int64_t seconds;

        put_number(job, "seconds_run", parse_time(time, &seconds) ? seconds : 0);
    } else if (starts_with(line, "BatchHost=") && !json_object_get(job, "batch_host")) {
        copy_field(job, "batch_host", line, "BatchHost");
    }
}

/* An array's own id also lists its other elements, which are other jobs. */
static bool belongs(const char *header, int64_t id)
{
    return id == 0 || number_field(header, "JobId") == id || number_field(header, "HetJobId") == id;
}

json_t *job_parse(const char *text, uint32_t id)
{
    AUTO_STRV struct strv lines = strv_split(text, "\n");
    AUTO_FREE char *header = NULL;
    json_t *job = record_new(), *nodes = list_new();
    bool is_valid = true, is_wanted = false;

    put(job, "nodes", nodes);
    for (size_t i = 0; i < lines.count && is_valid; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " ");

        if (starts_with(lines.items[i], "JobId=")) {
            const char *name = strstr(line, " JobName=");

            free(header);
            header = copy_part(line, name ? (size_t)(name - line) : strlen(line));
            is_wanted = belongs(header, id);
            if (is_wanted && !json_object_get(job, "id")) {
                int64_t leader = number_field(header, "HetJobId");

                put_number(job, "id", leader ? leader : number_field(header, "JobId"));
                if (number_field(header, "ArrayJobId")) {
                    put_number(job, "array_job", number_field(header, "ArrayJobId"));
                    put_number(job, "array_task", number_field(header, "ArrayTaskId"));
                }
                id = id ? id : (uint32_t)get_number(job, "id");
            }
        } else if (is_wanted && starts_with(line, "Nodes=") && strstr(line, " CPU_IDs=")) {
            is_valid = add_nodes(nodes, line, header);
        } else if (is_wanted && starts_with(line, "TresPerNode=")) {
            put_other_gres(nodes, line, header);
        } else if (is_wanted) {
            read_fact(job, line);
        }
    }
    if (is_valid && get_number(job, "id") > 0)
        return job;
    json_decref(job);
    return NULL;
}

json_t *job_query(const struct job_name *name, char **error)
{
    bool is_element = name->element != NO_STEP, succeeded;
    AUTO_FREE char *text =
        is_element ? format("%u_%lld", name->id, (long long)name->element) : format("%u", name->id);
    char *answer = slurm_ask(&succeeded, "scontrol", "--details", "show", "job", text, NULL);
    json_t *job = succeeded ? job_parse(answer, is_element ? 0 : name->id) : NULL;

    *error = job ? NULL : answer;
    if (job)
        free(answer);
    return job;
}

json_t *job_steps(uint32_t job)
{
    bool succeeded;
    AUTO_FREE char *id = format("--jobs=%u", job);
    AUTO_FREE char *answer =
        slurm_ask(&succeeded, "squeue", "--noheader", "--steps", id, "--format=%i %N", NULL);
    AUTO_STRV struct strv lines = strv_split(succeeded ? answer : "", "\n");
    json_t *steps = list_new();

    for (size_t i = 0; i < lines.count; i++) {
        AUTO_STRV struct strv words = strv_split(lines.items[i], " "), nodes = {0};
        const char *dot = words.count == 2 ? strchr(words.items[0], '.') : NULL;
        int64_t number;

        if (dot && parse_count(dot + 1, &number) && hostlist_expand(words.items[1], &nodes) &&
            nodes.count > 0) {
            json_t *step = record_new();

            put_number(step, "step", number);
            put_text(step, "first_node", nodes.items[0]);
            list_add(steps, step);
        }
    }
    return steps;
}
