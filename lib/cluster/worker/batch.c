/* One of cluster_map()'s batches. It ends at its first failure, and the map sends the rest again.
 */
#include "cluster/worker/worker.h"

#include "cluster/registry.h"

static void call_item(cluster_task_t *task, const char *item, size_t size, char *slot)
{
    task->slot = slot;
    task->filled_slot = task->job->run.result_size == 0;
    task_call(task, item, size);
    if (!task->error && !task->filled_slot)
        task_set_error(task, CLUSTER_EINVAL, 0, "it gave no result, and cluster_map() needs one");
    task->slot = NULL;
}

static void give_report(cluster_task_t *task, uint32_t done)
{
    struct batch_end end = {done, task->error, task->code, 0};
    struct blob *message = task->error
                               ? blob_printf("task '%s' failed on %s: %s", task->function->name,
                                             this_worker.node, blob_bytes(task->message))
                               : NULL;
    size_t size = done * task->job->run.result_size;

    task->error = task->code = 0;

    char *bytes = cluster_result_buffer(task, batch_report_size(size, message));
    if (bytes)
        batch_report_write(bytes, this_worker.report->results, size, message, &end);
    blob_drop(message);
}

void batch_run(cluster_task_t *task, const char *items, size_t size)
{
    const struct run *run = &task->job->run;
    struct crash_report *report = this_worker.report;
    size_t item_size = size / run->items;
    uint32_t done = 0;

    if (run->items == 1) { /* it may be of any size */
        char *slot = cluster_result_buffer(task, run->result_size);

        if (slot)
            call_item(task, items, size, slot);
        return;
    }
    do {
        call_item(task, items + done * item_size, item_size,
                  report->results + done * run->result_size);
        if (task->error)
            break;
        atomic_store_explicit(&report->items_done, ++done, memory_order_release);
    } while (done < run->items &&
             !atomic_load_explicit(&task->worker->batch_is_due, memory_order_relaxed));
    give_report(task, done);
}
