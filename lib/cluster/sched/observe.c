/* Putting what happens into observations, if anyone has asked for them. */
#include "cluster/registry.h"
#include "cluster/sched/parts.h"

static void tell(const struct sched *sched, struct observation observation)
{
    if (sched->config.observe)
        sched->config.observe(sched->config.context, &observation);
}

void observe_host(const struct host *host)
{
    tell(host->sched,
         (struct observation){OBSERVED_HOST, .host = host->number, .name = host->name});
}

void observe_worker(const struct peer *peer)
{
    const struct host *host = peer->lane->host;

    tell(host->sched,
         (struct observation){OBSERVED_WORKER, .host = host->number, .worker = peer->id,
                              .name = peer->lease->pool->actor ? "actor" : "worker"});
}

void observe_admitted(const struct sched *sched, struct task *task)
{
    const struct call *call = &task->call;

    task->is_observed =
        sched->config.observe && !call->items &&
        (call->kind == CALL_TASK || call->kind == CALL_METHOD || call_is_python(call));
    if (task->is_observed)
        tell(sched, (struct observation){.kind = OBSERVED_ADMITTED});
}

void observe_finished(const struct sched *sched, const struct task *task, int code)
{
    if (task->is_observed)
        tell(sched, (struct observation){OBSERVED_FINISHED, .code = code});
}

/* News cannot come before it has happened, so the quickest so far shows best how clocks differ. */
static int64_t driver_time(struct host *host, int64_t start, int64_t run_ns)
{
    const struct sched *sched = host->sched;

    if (!sched->config.on_ray)
        return start;
    if (run_ns >= 0)
        host->clock_offset = sooner(host->clock_offset, sched->now - start - run_ns);
    return host->clock_offset == NEVER ? sched->now : start + host->clock_offset;
}

void observe_run(struct peer *peer, const struct task *task, const struct outcome *outcome)
{
    struct host *host = peer->lane->host;
    const struct sched *sched = host->sched;
    char name[2 * NAME_SIZE];

    if (!sched->config.observe || outcome->started_at <= 0 || outcome->started_at > NEVER / 4)
        return;

    int64_t start =
        later(driver_time(host, outcome->started_at, outcome->run_ns), peer->observed_until);
    function_full_name(registry_at(task->call.function), name);
    peer->observed_until = outcome->run_ns < 0 ? later(start, sched->now) : start + outcome->run_ns;
    tell(sched, (struct observation){OBSERVED_RUN, outcome->code, host->number, peer->id, name,
                                     .start = start, .end = peer->observed_until,
                                     .items = task->call.items});
}

void observe_python_run(const struct sched *sched, const struct task *task, int64_t start, int code)
{
    tell(sched, (struct observation){OBSERVED_PYTHON_RUN, code, .name = python_target(task),
                                     .start = start, .end = sched->now});
}

void observe_transfer(const struct object *object, const char *from, const struct host *to,
                      int64_t start, int code)
{
    tell(object->sched, (struct observation){OBSERVED_TRANSFER, code, to ? to->number : 0,
                                             .name = "transfer", .from = from, .start = start,
                                             .end = object->sched->now, .bytes = object->size});
}
