#include "slurm/job.h"

#include <stdlib.h>
#include <string.h>

#include "slurm/commands.h"
#include "slurm/config.h"
#include "util/hostlist.h"
#include "util/message.h"
#include "values.h"

static int64_t number_field(const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);

    return strtoll(value, NULL, 10);
}

static int64_t time_field(const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);
    int64_t seconds;

    return parse_time(value, &seconds) ? seconds : 0;
}

static void copy_field(json_t *record, const char *name, const char *text, const char *key)
{
    AUTO_FREE char *value = slurm_field(text, key);

    put_text(record, name, strcmp(value, "(null)") == 0 ? "" : value);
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

static json_t *node_new(const char *name, const char *header)
{
    json_t *node = record_new();

    put_text(node, "name", name);
    put_number(node, "job", number_field(header, "JobId"));
    if (number_field(header, "HetJobId"))
        put_number(node, "component", number_field(header, "HetJobOffset"));
    return node;
}

json_t *job_query_patiently(const struct job_name *name, int64_t seconds)
{
    struct patience patience = slurm_patience(seconds);

    for (;;) {
        AUTO_FREE char *error = NULL;
        json_t *job = job_query(name, &error);

        if (job)
            return job;
        if (!strstr(error, "slurm_load_") || strstr(error, "Invalid job id") ||
            !slurm_wait_to_retry(&patience, error))
            die("cannot ask Slurm about job %u: %s", name->id, error);
    }
}

char *job_exact_id(const json_t *job)
{
    long long array = get_number(job, "array_job");

    return array ? format("%lld_%lld", array, (long long)get_number(job, "array_task"))
                 : format("%lld", (long long)get_number(job, "id"));
}

bool job_node_has_memory(const json_t *node)
{
    return get_number(node, "memory") > 0 || get_number(node, "memory_per_cpu") > 0;
}

int64_t job_time_left_ms(const json_t *job)
{
    int64_t limit = get_number(job, "time_limit"),
            left = limit - get_number(job, "seconds_run") - 1;

    return limit == 0 ? 0 : left > 0 ? left * 1000 : 1;
}

json_t *job_place_of(const json_t *node)
{
    json_t *place = record_new();

    put_text(place, "name", get_text(node, "name"));
    put_number(place, "job", get_number(node, "job"));
    put(place, "component", json_incref(json_object_get(node, "component")));
    return place;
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
        json_t *node = node_new(names.items[i], header);

        copy_field(node, "cpu_ids", line, "CPU_IDs");
        put_number(node, "memory", megabytes << 20);
        put_gpus(node, line);
        list_add(nodes, node);
    }
    return true;
}

/* What one component of a job asked for, from the first line that starts with each key. */
static char *asked(const json_t *lines, const char *line_key, const char *key)
{
    return slurm_field(get_text(lines, line_key), key);
}

/* From "TresPerNode=gres/gpu:4,gres/nic:2", where older releases write "gres:". Returns the GPUs.
 */
static int64_t split_gres(const json_t *lines, const char *key, struct strv *others)
{
    AUTO_FREE char *list = asked(lines, key, key);
    AUTO_STRV struct strv all = strv_split(list, ",");
    int64_t gpus = 0, count;

    for (size_t i = 0; i < all.count; i++) {
        if (!starts_with(all.items[i], "gres/") && !starts_with(all.items[i], "gres:"))
            continue;

        const char *gres = all.items[i] + strlen("gres/");
        AUTO_STRV struct strv parts = strv_split(gres, ":=");
        if (parts.count > 0 && strcmp(parts.items[0], "gpu") == 0)
            gpus +=
                parse_count(parts.items[parts.count - 1], &count) && count <= INT16_MAX ? count : 1;
        else if (others)
            strv_add(others, gres);
    }
    return gpus;
}

static int64_t asked_memory(const json_t *lines, const char *key)
{
    AUTO_FREE char *size = asked(lines, "MinCPUsNode", key);
    int64_t bytes;

    return parse_size(size, &bytes) ? bytes : 0;
}

/* With PrivateData=nodes there are no details, and only the request says what a node has. */
static bool add_nodes_from_request(json_t *nodes, const json_t *lines, const char *header)
{
    AUTO_FREE char *list = asked(lines, "NodeList", "NodeList");
    AUTO_STRV struct strv names = {0};
    int64_t tasks = number_field(get_text(lines, "NumNodes"), "NumTasks");
    int64_t gpus = split_gres(lines, "TresPerJob", NULL);

    if (gpus == 0 && tasks > 0 && tasks <= INT32_MAX)
        gpus = split_gres(lines, "TresPerTask", NULL) * tasks;
    if (!*list || starts_with(list, "(null)"))
        return true;
    if (!hostlist_expand(list, &names) || json_array_size(nodes) > HOSTLIST_MAX)
        return false;

    int64_t memory = asked_memory(lines, "MinMemoryNode");
    int64_t memory_per_cpu = asked_memory(lines, "MinMemoryCPU");
    int64_t gpus_per_node = split_gres(lines, "TresPerNode", NULL);
    for (size_t i = 0; i < names.count; i++) {
        json_t *node = node_new(names.items[i], header);

        put_flag(node, "is_share_unknown", true);
        put_number(node, "memory", memory);
        put_number(node, "memory_per_cpu", memory_per_cpu);
        put_number(node, "gpus", gpus_per_node);
        put_number(node, "all_gpus", gpus);
        list_add(nodes, node);
    }
    return true;
}

/* When all of a component's lines have been read. Its nodes are those from `first` on. */
static bool finish_component(json_t *nodes, size_t first, const json_t *lines, const char *header)
{
    AUTO_STRV struct strv others = {0};

    if (json_array_size(nodes) == first && !add_nodes_from_request(nodes, lines, header))
        return false;
    split_gres(lines, "TresPerNode", &others);

    AUTO_FREE char *joined = others.count ? strv_join(&others, ",") : NULL;
    for (size_t i = first; i < json_array_size(nodes); i++)
        put_text(json_array_get(nodes, i), "other_gres", joined);
    return true;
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
        put_number(job, "seconds_run", time_field(line, "RunTime"));
        put_number(job, "time_limit", time_field(line, "TimeLimit"));
    } else if (starts_with(line, "Priority=") && !json_object_get(job, "account")) {
        copy_field(job, "account", line, "Account");
        copy_field(job, "qos", line, "QOS");
    } else if (starts_with(line, "Requeue=") && !json_object_get(job, "restarts")) {
        put_flag(job, "can_requeue", number_field(line, "Requeue"));
        put_flag(job, "is_batch", number_field(line, "BatchFlag"));
        put_number(job, "restarts", number_field(line, "Restarts"));
    } else if (starts_with(line, "Features=") && !json_object_get(job, "features")) {
        copy_field(job, "features", line, "Features");
    } else if (starts_with(line, "Reservation=") && !json_object_get(job, "reservation")) {
        copy_field(job, "reservation", line, "Reservation");
    } else if (starts_with(line, "BatchHost=") && !json_object_get(job, "batch_host")) {
        copy_field(job, "batch_host", line, "BatchHost");
    }
}

/* An array's own id also lists its other elements, which are other jobs. */
static bool belongs(const char *header, int64_t id)
{
    return id == 0 || number_field(header, "JobId") == id || number_field(header, "HetJobId") == id;
}

static void read_header(json_t *job, const char *header)
{
    int64_t leader = number_field(header, "HetJobId");

    put_number(job, "id", leader ? leader : number_field(header, "JobId"));
    if (number_field(header, "ArrayJobId")) {
        put_number(job, "array_job", number_field(header, "ArrayJobId"));
        put_number(job, "array_task", number_field(header, "ArrayTaskId"));
    }
}

/* `texts` are its lines after the first, up to NULL or the next component's. */
static bool read_component(json_t *job, const char *header, char *const *texts)
{
    static const char *const of_request[] = {"NodeList",   "NumNodes",    "MinCPUsNode",
                                             "TresPerJob", "TresPerNode", "TresPerTask"};
    json_t *nodes = json_object_get(job, "nodes");
    json_auto_t *request = record_new();
    size_t first = json_array_size(nodes);

    for (; *texts && !starts_with(*texts, "JobId="); texts++) {
        const char *line = *texts + strspn(*texts, " ");
        AUTO_FREE char *key = copy_part(line, strcspn(line, "="));

        if (starts_with(line, "Nodes=") && strstr(line, " CPU_IDs=") &&
            !add_nodes(nodes, line, header))
            return false;
        for (size_t i = 0; i < LENGTH(of_request); i++) {
            if (strcmp(key, of_request[i]) == 0 && !json_object_get(request, key))
                put_text(request, key, line);
        }
        read_fact(job, line);
    }
    return finish_component(nodes, first, request, header);
}

json_t *job_parse(const char *text, uint32_t id)
{
    AUTO_STRV struct strv lines = strv_split(text, "\n");
    json_auto_t *job = record_new();

    put(job, "nodes", list_new());
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *name = strstr(line, " JobName=");
        AUTO_FREE char *header = copy_part(line, name ? (size_t)(name - line) : strlen(line));

        if (!starts_with(header, "JobId=") || !belongs(header, id))
            continue;
        if (!json_object_get(job, "id"))
            read_header(job, header);
        id = id ? id : (uint32_t)get_number(job, "id");
        if (!read_component(job, header, lines.items + i + 1))
            return NULL;
    }
    return get_number(job, "id") > 0 ? json_incref(job) : NULL;
}

json_t *job_query(const struct job_name *name, char **error)
{
    const char *config = slurm_config(error);

    if (!*config)
        return NULL;

    /* There, scontrol --details has nothing to add, and that of 22.05 crashes. */
    bool hides_shares = config_has(config, "PrivateData", "nodes");
    bool is_element = name->element != NO_STEP, succeeded;
    AUTO_FREE char *text =
        is_element ? format("%u_%lld", name->id, (long long)name->element) : format("%u", name->id);
    char *answer = slurm_ask(&succeeded, "scontrol", hides_shares ? "--all" : "--details", "show",
                             "job", text, NULL);
    json_t *job = succeeded ? job_parse(answer, is_element ? 0 : name->id) : NULL;

    *error = job ? NULL : answer;
    if (job) {
        put_flag(job, "hides_shares", hides_shares);
        free(answer);
    }
    return job;
}

/* A line such as "StepId=7.0 UserId=1000 ... NodeList=n[1-2] ... Dist=Block". */
static json_t *parse_step(const char *line)
{
    AUTO_FREE char *id = slurm_field(line, "StepId"), *list = slurm_field(line, "NodeList");
    AUTO_STRV struct strv nodes = {0}, first = {0};
    const char *dot = starts_with(line, "StepId=") ? strchr(id, '.') : NULL;
    AUTO_FREE char *digits = dot ? copy_part(dot + 1, strcspn(dot + 1, "+")) : NULL;
    int64_t number;

    if (!digits || !parse_count(digits, &number) || !hostlist_expand(list, &nodes) ||
        nodes.count == 0)
        return NULL;

    json_t *step = record_new();
    strv_add(&first, nodes.items[0]);
    put_number(step, "step", number);
    put_strv(step, "first_nodes", strcasestr(line, " Dist=arbitrary") ? &nodes : &first);
    return step;
}

/* Not with squeue, which misses those in a hidden partition, and those of a step manager. */
static void add_steps(json_t *steps, int64_t component)
{
    bool succeeded;
    AUTO_FREE char *id = format("%lld", (long long)component);
    AUTO_FREE char *answer =
        slurm_ask(&succeeded, "scontrol", "--all", "--oneliner", "show", "step", id, NULL);
    AUTO_STRV struct strv lines = strv_split(succeeded ? answer : "", "\n");

    for (size_t i = 0; i < lines.count; i++)
        list_add(steps, parse_step(lines.items[i]));
}

json_t *job_steps_of(int64_t id)
{
    json_t *steps = list_new();

    add_steps(steps, id);
    return steps;
}

json_t *job_steps(const json_t *job)
{
    json_t *steps = list_new(), *node;
    int64_t component = 0;
    size_t i;

    json_array_foreach (json_object_get(job, "nodes"), i, node) {
        if (get_number(node, "job") != component)
            add_steps(steps, component = get_number(node, "job"));
    }
    return steps;
}
