/* What the cluster is doing now, from the nodes' last answers. `sray top --json` prints it, so a
 * field's name and meaning are for good; sray-usage(7) lists them. What is not known is null. */
#include <string.h>

#include "inspect/programs.h"
#include "server/folders.h"
#include "server/state.h"

static const json_t *answer_of(const struct member *member, enum question question,
                               const json_t *last)
{
    const struct core *core = &member->server->core;

    return node_can_answer(core, member->node, question) &&
                   !node_is_silent(core, member->node, question)
               ? last
               : NULL;
}

static void put_from(json_t *record, const char *key, const json_t *source, const char *source_key)
{
    put(record, key,
        is_known(source, source_key) ? json_incref(json_object_get(source, source_key))
                                     : json_null());
}

static json_t *describe_gpus(const struct member *member, const json_t *view)
{
    json_t *gpus = list_new();

    for (size_t i = 0; i < (size_t)member->allocated_gpus; i++) {
        const json_t *reading = json_array_get(json_object_get(view, "gpus"), i);
        json_t *gpu = record_new();

        put_from(gpu, "percent", reading, "percent");
        put_from(gpu, "memory_used", reading, "memory_used");
        put_from(gpu, "memory", reading, "memory");
        list_add(gpus, gpu);
    }
    return gpus;
}

static json_t *describe_node(const struct member *member, const json_t *view, const json_t *work)
{
    const struct node *node = member->node;
    AUTO_FREE char *key = member_key(member);
    const json_t *in_ray = json_object_get(json_object_get(work, "nodes"), key);
    json_t *record = record_new();

    put_text(record, "name", node->name);
    put_number(record, "job", node->job);
    put_flag(record, "head", member == head_member(member->server));
    put_text(record, "state", node_state_name(node));
    put_flag(record, "answers", view != NULL);
    put_number_if(record, "cpus", node->has_reported, member->allocated_cpus);
    put_from(record, "cpus_used", view, "cpus_used");
    put_from(record, "cpus_reserved", in_ray, "cpus");
    put_number_if(record, "memory", member->stay.node,
                  member->stay.node ? member->stay.node->share.memory : 0);
    put_from(record, "memory_used", view, "memory_used");
    put_number_if(record, "object_store", node->has_reported, node->has.object_store);
    put_from(record, "object_store_used", in_ray, "object_store");
    put_from(record, "spilled", view, "spilled");
    put(record, "gpus", describe_gpus(member, view));
    put_from(record, "gpus_reserved", in_ray, "gpus");
    return record;
}

/* A worker's title is its task's name, or its actor's class and perhaps a method. */
static void add_running(json_t *running, const json_t *programs, const char *node,
                        const json_t *actors)
{
    json_t *program;
    size_t i;

    json_array_foreach (programs, i, program) {
        const char *name = get_text(program, "name"), *dot = strrchr(name, '.');
        AUTO_FREE char *class = copy_part(name, dot ? (size_t)(dot - name) : strlen(name));
        json_t *row = json_copy(program);

        put_text(row, "node", node);
        if (actors && text_is(program, "kind", "worker"))
            put_text(row, "kind",
                     get_flag(actors, class) || get_flag(actors, name) ? "actor" : "task");
        list_add(running, row);
    }
}

static void add_all(json_t *list, const json_t *items)
{
    json_t *item;
    size_t i;

    json_array_foreach (items, i, item)
        list_add(list, json_incref(item));
}

static const char *problem_with(const struct server *server, const json_t *work)
{
    if (server->core.state < CLUSTER_STARTING)
        return "Ray has not started yet";
    if (!core_is_serving(&server->core))
        return "Ray is starting";
    return work ? get_text_or(work, "error", NULL) : "Ray's head did not answer in time";
}

json_t *view_record(struct server *server)
{
    const json_t *work = answer_of(head_member(server), QUESTION_WORK, server->work);
    int64_t end = server->core.allocations[0]->end, now = server->core.time.now;
    json_auto_t *running = list_new(), *waiting = list_new();
    json_t *record = record_new(), *nodes = list_new();
    const struct member *member;

    add_all(waiting, json_object_get(work, "waiting"));
    for_each_member (member, server) {
        const json_t *view = answer_of(member, QUESTION_VIEW, member->view);

        if (!node_is_alive(member->node))
            continue;
        list_add(nodes, describe_node(member, view, work));
        add_running(running, json_object_get(view, "running"), member->node->name,
                    json_object_get(work, "actors"));
        add_all(waiting, json_object_get(view, "waiting"));
    }
    put_from(record, "job", status_summary(server), "job");
    put_from(record, "step", status_summary(server), "step");
    put_text_or_null(record, "name", folders_job_name(server->plan));
    put_from(record, "state", status_summary(server), "state");
    put_number_if(record, "seconds_left", end != 0, end > now ? (end - now) / 1000 : 0);
    put(record, "nodes", nodes);
    put(record, "running", programs_merge(running));
    put(record, "waiting", programs_merge(waiting));
    put_text_or_null(record, "problem", problem_with(server, work));
    return record;
}
