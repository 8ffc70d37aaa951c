/*
 * Making a pure task's lost results again. A recipe names its inputs' recipes, and so on back. A
 * line of them that has grown too long ends in a second copy, which bounds both the driver's memory
 * and the work that a lost node costs.
 */
#include "cluster/sched/parts.h"

#include <stdlib.h>

enum {
    LEAST_RETRIES = 3,
    HEAVIEST = 1000, /* a recipe weighs 1, and 1 more for each KiB that it keeps */
    HEAVIEST_WHEN_MANY = 32,
    MANY_BYTES = 16 << 20,   /* of recipes in all */
    KEPT_OBJECT_WEIGHT = 100 /* for keeping inputs that cannot be made again */
};

static bool is_kept(struct value value)
{
    return !value.object || !value.object->recipe;
}

static unsigned weigh(const struct task *task)
{
    size_t bytes = blob_size(task->arg) + task->input_count * sizeof(struct value), own = 1,
           before = 0;

    for (size_t i = 0; i < task->input_count; i++) {
        struct value value = task->inputs[i].value;

        bytes += blob_size(value.bytes);
        if (value.object && is_kept(value))
            own = KEPT_OBJECT_WEIGHT;
        else if (value.object && value.object->recipe->weight > before)
            before = value.object->recipe->weight;
    }

    size_t weight = before + own + (bytes >> 10);
    return weight < HEAVIEST ? (unsigned)weight : HEAVIEST;
}

static bool deserves_recipe(const struct task *task, unsigned weight)
{
    return task->call.kind == CALL_TASK && task->call.flags & CALL_PURE &&
           weight < (task->pool->sched->recipe_bytes < MANY_BYTES ? HEAVIEST : HEAVIEST_WHEN_MANY);
}

bool recipe_is_likely(const struct task *task, const struct host *host)
{
    return host == host->sched->home || deserves_recipe(task, weigh(task));
}

static size_t size_of(size_t input_count, size_t outputs)
{
    return sizeof(struct recipe) + input_count * sizeof(struct value) +
           outputs * sizeof(struct object *);
}

static size_t bytes_for(const struct recipe *recipe)
{
    return size_of(recipe->input_count, recipe->call.outputs) + sizeof(struct object);
}

void recipe_record(struct sched *sched, struct task *task)
{
    unsigned weight = task->call.flags & CALL_PURE ? weigh(task) : HEAVIEST;
    struct recipe *recipe = deserves_recipe(task, weight)
                                ? calloc(1, size_of(task->input_count, task->call.outputs))
                                : NULL;

    if (!recipe)
        return; /* it gets a second copy */
    *recipe = (struct recipe){.references = 1,
                              .call = task->call,
                              .arg = blob_hold(task->arg),
                              .pool = task->pool,
                              .weight = weight,
                              .input_count = task->input_count};
    recipe->objects = (struct object **)&recipe->inputs[task->input_count];
    task->pool->references++;
    sched->recipe_bytes += bytes_for(recipe);
    for (size_t i = 0; i < task->input_count; i++) {
        struct value value = recipe->inputs[i] = task->inputs[i].value;

        if (is_kept(value))
            value_hold(value);
        else
            value.object->mentions++;
    }
    for (uint32_t i = 0; i < task->call.outputs; i++) {
        struct object *object = recipe->objects[i] = task_result(task, i).object;

        if (object) {
            object->recipe = recipe;
            object->output = i;
            recipe->references++;
        }
    }
    recipe_drop(sched, recipe);
}

void recipe_drop(struct sched *sched, struct recipe *recipe)
{
    if (--recipe->references)
        return;
    for (size_t i = 0; i < recipe->input_count; i++) {
        struct value value = recipe->inputs[i];

        if (is_kept(value))
            value_drop(value);
        else if (--value.object->mentions == 0)
            object_changed(value.object);
    }
    recipe->pool->references--;
    pool_wake(recipe->pool);
    sched->recipe_bytes -= bytes_for(recipe);
    blob_drop(recipe->arg);
    free(recipe);
}

static void fail_objects(const struct recipe *recipe, int code, const char *why)
{
    struct blob *message =
        blob_printf("the result of %s was lost with its node, and cannot be made again: %s",
                    call_title(&recipe->call, NULL), why);

    for (size_t i = 0; i < recipe->call.outputs; i++) {
        struct object *object = recipe->objects[i];

        if (object && object->users && !object_exists(object) && !object->code)
            object_fail(object, code, message ? message->bytes : why);
    }
    blob_drop(message);
}

/* A pure task gives the same result anywhere, so it need not wait for a node that may be dead. */
static int find_pool(struct sched *sched, const struct recipe *recipe, struct pool **pool)
{
    struct shape shape = recipe->pool->shape;
    const struct host *host = shape.node[0] ? host_named(sched, shape.node) : NULL;

    if (recipe->runs_anywhere || !host || !host->node || sched->now < host->avoided_until) {
        memset(shape.node, 0, sizeof shape.node);
        shape.spread = 0;
    }
    return pool_for_shape(sched, &shape, pool);
}

void recipe_run(struct sched *sched, struct recipe *recipe)
{
    struct request request = {
        .call = recipe->call, .arg = recipe->arg, .input_count = recipe->input_count};
    struct pool *pool;
    int error = find_pool(sched, recipe, &pool);
    struct task *task = error ? NULL : task_new(sched, &request, pool);

    if (!task) {
        fail_objects(recipe, CLUSTER_ECRASHED, error ? cluster_last_error() : "out of memory");
        return;
    }
    for (size_t i = 0; i < recipe->input_count; i++) {
        task->inputs[i].value = value_hold(recipe->inputs[i]);
        task->has_objects |= recipe->inputs[i].object != NULL;
    }
    task->depth = 1; /* even a batch's result then stays on its node */
    task->is_rebuild = true;
    task->call.retries = task->call.retries > LEAST_RETRIES ? task->call.retries : LEAST_RETRIES;
    task->recipe = recipe;
    recipe->task = task;
    recipe->references++;
    task_start(sched, task, true);
}

/* The new result's bytes, wherever they are, become the old object's. */
static void refill(struct object *object, struct value made)
{
    struct copy *copy = made.object ? TAILQ_FIRST(&made.object->copies) : NULL;
    struct blob *bytes = made.object ? made.object->bytes : made.bytes;

    if (bytes) {
        object->bytes = blob_hold(bytes);
        object->wants_bytes = true;
    } else if (copy && !copy_find(object, copy->host) &&
               copy_new(object, copy->host, copy->extent)) {
        copy->extent = NULL;
        copy_free(copy);
    }
    edges_wake(object->sched, &object->waiters);
}

void recipe_done(struct sched *sched, struct task *task)
{
    struct recipe *recipe = task->recipe;
    int code = task->future.code;
    bool may_move =
        (code == CLUSTER_ERESOURCES || code == CLUSTER_EWORKER) && !recipe->runs_anywhere;

    recipe->task = NULL;
    recipe->runs_anywhere |= may_move;
    if (code && !may_move)
        fail_objects(recipe, code == CLUSTER_ECLUSTER ? code : CLUSTER_ECRASHED,
                     future_message(&task->future));
    for (size_t i = 0; i < recipe->call.outputs; i++) {
        struct object *object = recipe->objects[i];
        struct value made = task_result(task, i);

        if (!object || !object->users || object->code || object_exists(object))
            continue;
        object_changed(object);
        if (code)
            continue;
        if ((made.object ? made.object->size : blob_size(made.bytes)) == object->size)
            refill(object, made);
        else
            fail_objects(recipe, CLUSTER_ECRASHED,
                         "it is marked pure, but gave a result of another size");
    }
    recipe_drop(sched, recipe);
}
