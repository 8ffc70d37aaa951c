/* What the scheduler's files call in each other. */
#ifndef CLUSTER_SCHED_PARTS_H
#define CLUSTER_SCHED_PARTS_H

#include "cluster/sched/state.h"

/* Puts an item at the end of a list, unless it is on it. */
#define TAILQ_ENLIST(head, item, field)                                                            \
    do {                                                                                           \
        if (!TAILQ_LINKED(item, field))                                                            \
            TAILQ_INSERT_TAIL(head, item, field);                                                  \
    } while (0)

#define HOP_NS (25 * NS_PER_US) /* about what a small result takes to reach another worker */

static inline int64_t sooner(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline struct task *task_of(cluster_future_t *future)
{
    return container_of(future, struct task, future);
}

static inline bool call_is_python(const struct call *call)
{
    return call->kind == CALL_PYTHON || call->kind == CALL_PYTHON_JSON;
}

static inline const struct node *sched_nodes(const struct sched *sched, size_t *count)
{
    *count = blob_size(sched->nodes) / sizeof(struct node);
    return (const void *)blob_bytes(sched->nodes);
}

static inline void sched_wake_by(struct sched *sched, int64_t time)
{
    sched->deadline = sooner(sched->deadline, time);
}

static inline void sched_order(const struct sched *sched, struct order order)
{
    sched->config.effects->order(sched->config.context, &order);
}

static inline void peer_send(const struct peer *peer, enum frame_kind kind, const void *body,
                             size_t size, struct blob *payload)
{
    peer->lease->pool->sched->config.effects->send(peer->connection, kind, body, size, payload);
}

/* The id of the task that the worker is running, or 0. */
static inline uint64_t peer_attempt(const struct peer *peer)
{
    return peer && peer->sent_count ? TAILQ_FIRST(&peer->sent)->id : 0;
}

/* ---- queue.c ---- */

void queue_init(struct queue *queue);
void queue_add(struct queue *queue, struct task *task);
void queue_remove(struct queue *queue, struct task *task);
/* Each gives NULL if it is empty. The second is one that would wait long. */
struct task *queue_first(const struct queue *queue);
struct task *queue_late(const struct queue *queue);
/* Either may be NULL. */
struct task *task_sooner(struct task *a, struct task *b);

/* ---- task.c ---- */

/* The task is TASK_HELD, and has only the scheduler's reference. `pool` may be NULL. */
struct task *task_new(struct sched *sched, const struct request *request, struct pool *pool);
struct task *task_hold(struct task *task);
void task_drop(struct sched *sched, struct task *task);
/* Puts a task that is TASK_HELD on the list of its new state. `lane` or `runner` must be set. */
void task_put(struct sched *sched, struct task *task, enum task_state state);
/* Takes the task off its list, and makes it TASK_HELD. */
void task_take(struct sched *sched, struct task *task);

/* Each gives a task its outcome, unless it has one. The task may then be gone. */
void task_publish(struct sched *sched, struct task *task); /* the outcome that it holds */
void task_finish(struct sched *sched, struct task *task, int code, struct blob *value);
void task_fail(struct sched *sched, struct task *task, int code, const char *what);
void task_cancel(struct sched *sched, struct task *task);
/* Lets go of its pool, argument and inputs. */
void task_unload(struct sched *sched, struct task *task);

/* Such as "task 'simulate'". Valid until the thread's next call. */
const char *call_title(const struct call *call, const char *target);
const char *task_title(const struct task *task);

/* ---- inputs.c ---- */

void edge_link(struct sched *sched, struct edge *edge, struct task *task, struct task *input);
void edge_unlink(struct sched *sched, struct edge *edge);
void edge_wait(struct edge *edge, struct edge_list *list);
/* What these waited for has happened, well or badly. */
void edges_wake(struct sched *sched, struct edge_list *list);
void edges_fail(struct sched *sched, struct edge_list *list, int code, const char *why);
void edge_arrived(struct sched *sched, struct edge *edge);

/* Has the task wait for any of its inputs that has been lost. */
void inputs_await_lost(struct task *task);
/* The bytes that must be copied before the task can run there; 0 if it can. */
uint64_t inputs_lacking(const struct task *task, const struct host *host);
/* Has the task wait until they have been. A NULL host is the driver's memory. */
int inputs_fetch(struct task *task, struct host *host);

/* ---- admit.c ---- */

/* `parent` may be NULL. The caller gets a reference, and then starts the task. */
int task_admit(struct sched *sched, const struct request *request, struct peer *parent,
               struct task **task);
/* Sends a task that is TASK_HELD on its way. Unless `first`, it goes behind all others. */
void task_start(struct sched *sched, struct task *task, bool first);

/* ---- result.c ---- */

struct value value_hold(struct value value);
void value_drop(struct value value);
struct value task_result(const struct task *task, size_t index);
/* Takes over `value`. Returns false if memory is short. */
bool task_set_result(struct task *task, size_t index, struct value value);
/* The same for bytes that are in the driver, and for a place among `grants` on a host. */
bool task_set_bytes(struct sched *sched, struct task *task, size_t index, struct blob *bytes);
bool task_set_stored(struct task *task, size_t index, struct host *host, struct extent **grants,
                     const struct place *place);
void task_drop_results(struct sched *sched, struct task *task);
/* The task is TASK_HELD with its outcome, or is TASK_RAN and lacks nothing any more. */
void task_ran(struct sched *sched, struct task *task);
/* This attempt does not count. Uses up a retry or, if there is none, fails the task. */
void task_charge(struct sched *sched, struct task *task, const char *cause);

/* ---- unread.c ---- */

enum {
    MOST_READ_AHEAD = 8 << 20
};

/* The task retires with a stored result, and the program has its future. */
void unread_add(struct sched *sched, struct task *task);
/* Each is for any of the program's tasks that has retired. */
void unread_asked_for(struct sched *sched, struct task *task);
void unread_released(struct sched *sched, struct task *task);
/* Has a new result come to the driver, if the program is likely to read it soon. */
bool unread_claim(struct object *object);
/* The object has been asked for or is going, so it no longer counts as read ahead. */
void unread_settle(struct object *object);
/* Reading it ahead has failed, which must fail no task. */
void unread_give_up(struct object *object);
void unread_fetch_all(struct sched *sched);

/* ---- python.c ---- */

int python_remember(struct task *task, const struct request *request);
const char *python_target(const struct task *task);
void python_start(struct sched *sched, struct task *task);
void python_leave(struct sched *sched, struct task *task);
void python_cancel(struct sched *sched, const struct task *task);
void python_done(struct sched *sched, const struct event *event);
void python_nodes_changed(struct sched *sched);

/* ---- pool.c ---- */

/* Fails, saying why, if the shape fits no node that the cluster has or could add. */
int shape_check(const struct sched *sched, const struct shape *shape);
/* A new pool is in no table. Each fails as shape_check() does. */
int pool_new(struct sched *sched, const struct shape *shape, struct pool **pool);
int pool_for_shape(struct sched *sched, const struct shape *shape, struct pool **pool);
void pool_free(struct pool *pool);
void pool_wake(struct pool *pool);
/* `lane` is where it must go, or NULL to choose. */
void pool_enqueue(struct pool *pool, struct task *task, struct lane *lane, bool first);
/* Whether it has a task that could run now. */
bool pool_has_work(const struct pool *pool);
/* Any queued task, those of an actor from the last. */
struct task *pool_any_task(const struct pool *pool);
void pool_fail_queue(struct pool *pool, int code, const char *why);
void pool_nodes_changed(struct pool *pool);

/* ---- lane.c ---- */

/* NULL if memory is short. */
struct lane *lane_for_host(struct pool *pool, struct host *host);
/* Where most of the task's input bytes are, or NULL if that is nowhere that it can run. */
struct lane *lane_for_task(struct pool *pool, const struct task *task);
/* Its counts have changed. */
void lane_changed(struct lane *lane);
void lane_prefetch(struct lane *lane);
/* Whether the task should wait so long behind others here, and not be left for an idle CPU. */
bool lane_keeps(struct lane *lane, const struct task *task, int64_t wait_ns);
/* A task of another lane that can run on this one's host as it is. */
struct task *lane_borrow(struct lane *lane);
/* Moves a task to a lane with an idle worker, if that is worth it now. Returns that lane. */
struct lane *lanes_balance(struct pool *pool);
/* The lane that has most need of another worker, if any has. */
struct lane *lane_short_of_workers(struct pool *pool);

/* ---- dispatch.c ---- */

void peer_set_idle(struct peer *peer, bool idle);
void peer_set_hungry(struct peer *peer);
void pool_dispatch(struct pool *pool);
void pool_record_run(struct pool *pool, const struct task *task, int64_t run_ns);
int64_t task_expected_ns(const struct task *task);

/* ---- follow.c ---- */

/*
 * Offers a parked task to a worker, if all that it lacks is about to be made. If it `can_wait`, a
 * busy worker gets it only with its next batch.
 */
void follow_consider(struct sched *sched, struct task *task, bool can_wait);
void follow_task_sent(struct sched *sched, struct task *task);
/* The follower that this worker should get next, if any. `start` is when it would begin. */
struct task *follow_next(struct peer *peer, const struct task *rival, int64_t *start);
void follow_ask_for(struct edge *edge, struct peer *peer);
void follow_deliver(struct edge *edge);
void follow_give_up(struct task *task);
void follow_release(struct peer *peer);

/* ---- lease.c ---- */

struct lease *lease_find(const struct sched *sched, uint64_t id);
/* Returns false if memory is short. */
bool lease_request(struct pool *pool, unsigned width);
/* Something has changed in its workers. */
void lease_changed(struct lease *lease);
void lease_refresh(struct lease *lease);
/* A lease frees nothing until all of its workers have gone, so they follow the first. */
void lease_drain(struct lease *lease);
/* Each may free the lease: it is freed once it has no workers, and expects none. */
void lease_expect_no_more(struct lease *lease);
void lease_close_if_empty(struct lease *lease);
void lease_fail(struct lease *lease, const char *why);

/* ---- vacancy.c ---- */

/* Whether a waiting task's CPUs go to another worker of the same lease. */
bool lease_shares(const struct lease *lease);
void vacancy_update(struct lease *lease);
/* Adds workers to vacant leases, and lends the CPUs of those that have no use for them. */
void vacancies_fill(struct pool *pool);
void lease_repeat_lending(const struct lease *lease);

/* ---- demand.c ---- */

bool pool_others_wait(const struct pool *pool);
/* Whether the peer should give its resources back instead of taking another task. */
bool pool_peer_is_spent(const struct pool *pool, const struct peer *peer);
/* How long unused resources are kept. */
int64_t pool_patience_ns(const struct pool *pool);
void pool_lease_drains(struct pool *pool);
void pool_start_failed(struct pool *pool, const char *why);
/* Has pool_rebalance() run soon, if the pool's needs call for it. */
void pool_review(struct pool *pool);
/* Takes and returns leases. It may free the pool. */
void pool_rebalance(struct pool *pool);

/* ---- peer.c ---- */

int peer_open(struct lease *lease, void *connection, const char *node, struct peer **peer);
bool peer_handle(struct peer *peer, const struct frame *frame);
void peer_send_task(struct peer *peer, struct task *task, int64_t start);
/* Fills in where the worker finds a value. Returns its bytes, if they must be sent. */
struct blob *peer_locate(const struct peer *peer, struct value value, struct place *place);
/* Asks an idle worker to end. */
void peer_stop(struct peer *peer);
void peer_hang_up(struct peer *peer, const char *reason);
void peer_set_state(struct peer *peer, enum peer_state state);
/* Queues again all but the first `keep` of the tasks that were sent. */
void peer_take_back(struct peer *peer, size_t keep);
/* Answers its FRAME_RESERVE: with room, with a failure, or with neither. */
void peer_grant(struct peer *peer, struct extent *extent, const char *failure);

/* loss.c: retries or fails a departed worker's tasks, and frees it. */
void peer_lost(struct peer *peer, const char *reason);

/* ---- nested.c ---- */

bool nested_handle(struct peer *peer, const struct frame *frame);
void nested_answer(const struct task *task);
void nested_close(struct peer *peer);

/* ---- actor.c ---- */

int actor_create(struct sched *sched, const struct request *request, uint64_t maker);
int actor_find(struct sched *sched, const struct call *call, struct pool **pool);
void actor_free(struct pool *pool);
/* Takes a method call, or the request to destroy or kill. */
void actor_accept(struct pool *pool, struct task *task, bool first);
void actor_task_retired(struct pool *pool, const struct task *task);
/* Its worker has gone. */
void actor_lost(struct pool *pool, const char *cause);
void actor_die(struct pool *pool, const char *cause);

/* ---- orphan.c. An attempt is the id of a task that is running, or 0 for the driver. ---- */

void orphans_note_caller(struct pool *pool, uint64_t attempt);
void orphans_note_death(struct sched *sched, uint64_t attempt);
void orphans_tick(struct sched *sched);

/* ---- observe.c ---- */

void observe_host(const struct host *host);
void observe_worker(const struct peer *peer);
void observe_admitted(const struct sched *sched, struct task *task);
void observe_finished(const struct sched *sched, const struct task *task, int code);
/* A negative `run_ns` means that it was cut short just now. */
void observe_run(struct peer *peer, const struct task *task, const struct outcome *outcome);
void observe_python_run(const struct sched *sched, const struct task *task, int64_t start,
                        int code);
/* `to` is NULL for the driver. */
void observe_transfer(const struct object *object, const char *from, const struct host *to,
                      int64_t start, int code);

/* ---- object.c ---- */

/* It has one user. An id of 0 makes a new one. NULL if memory is short. */
struct object *object_new(struct sched *sched, uint64_t id, uint64_t size);
struct object *object_find(const struct sched *sched, uint64_t id);
void object_changed(struct object *object);
/* Whether its bytes are anywhere. */
bool object_exists(const struct object *object);
/* Whether it would outlast the loss of any one host, and the departure of those that drain. */
bool object_is_safe(const struct object *object);
/* Whether it would outlast all hosts but the driver's. */
bool object_is_home(const struct object *object);
/* Does what it needs next: makes copies, has it made again, or frees it. */
void object_review(struct object *object);
/* The bytes that the driver asked for have come or, with a code, this message has. */
void object_was_read(struct object *object, int code, struct blob *payload);
/* Whoever waits for it gets this failure, now and from now on. */
void object_fail(struct object *object, int code, const char *why);

/* ---- copy.c ---- */

struct copy *copy_find(const struct object *object, const struct host *host);
/* The same, if it is ready. */
struct copy *copy_ready(const struct object *object, const struct host *host);
/* With no extent, it asks for room and is then filled. NULL if memory is short. */
struct copy *copy_new(struct object *object, struct host *host, struct extent *filled);
void copy_free(struct copy *copy);
/* Answers its wish for room: with room, with a failure, or with neither. */
void copy_grant(struct copy *copy, struct extent *extent, const char *failure);
/* Starts to fill an empty one, if a source is free. Returns false if the driver must be it. */
bool copy_fill(struct copy *copy);
void copy_filled(struct copy *copy, const struct outcome *outcome, const char *message);
/* The ready copy that is best read from, or NULL. */
struct copy *copy_source(const struct object *object, bool for_store);
int64_t copy_ns(const struct sched *sched, uint64_t bytes);

/* ---- recipe.c ---- */

/* Gives a pure task's objects a recipe, if that is cheaper than a second copy. */
void recipe_record(struct sched *sched, struct task *task);
/* Whether a result of this task on this host would need no second copy. */
bool recipe_is_likely(const struct task *task, const struct host *host);
void recipe_run(struct sched *sched, struct recipe *recipe);
/* The task that ran it again has its outcome. */
void recipe_done(struct sched *sched, struct task *task);
void recipe_drop(struct sched *sched, struct recipe *recipe);

/* ---- host.c ---- */

/* NULL if memory is short. */
struct host *host_named(struct sched *sched, const char *name);
/* Whether a node that may yet return could run the shape. */
bool hosts_away_fit(const struct sched *sched, const struct shape *shape);
/* Returns whether it has just stopped waiting for any such node. */
bool hosts_give_up_away(struct sched *sched);
struct host *host_of_store(const struct sched *sched, uint64_t id);
int hosts_follow_nodes(struct sched *sched, const char *home);
void host_changed(struct host *host);
/* Whether it is known to be on its way out. The driver's never is. */
bool host_is_leaving(const struct host *host);
/* Whether it has a store, or one can be started. */
bool host_can_store(const struct host *host);
void host_send(const struct host *host, enum frame_kind kind, const void *body, size_t size,
               struct blob *payload);
bool host_handle(struct host *host, const struct frame *frame);
void host_review(struct host *host);
void host_tick(struct host *host);
void host_lose_store(struct host *host);
void host_store_failed(struct host *host);

/* ---- room.c ---- */

void room_ask(struct host *host, struct room *room);
void rooms_serve(struct host *host);
void rooms_refuse(struct host *host);
void rooms_segment_came(struct host *host, const struct segment_file *segment, const char *why);
/* Gives back the segments that have been empty for long, and ends quarantines. */
void rooms_tick(struct host *host);
/* With `lingers`, the extent is not used again for a while. */
void room_free(struct host *host, struct extent *extent, bool lingers);
void grants_free(struct host *host, struct extent **grants, bool lingers);
/* Cuts a value's extent out of the grants. NULL if it is not in them. */
struct extent *grants_take(struct extent **grants, const struct place *place);

#endif
