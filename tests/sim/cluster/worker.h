/* A simulated worker. workers.c has its life and its queue, and jobs.c the task that it runs. */
#ifndef SIM_CLUSTER_WORKER_H
#define SIM_CLUSTER_WORKER_H

#include "world.h"

struct job_input {
    uint64_t awaited, token;
    struct place place;
};

struct child {
    struct plan *plan;
    uint64_t handle;
    bool is_fetching, is_cancelled, has_answered;
};

struct job {
    TAILQ_ENTRY(job) link;
    struct worker *worker;
    struct run run;
    struct plan *plan; /* NULL for a destructor */
    struct job_input inputs[MOST_INPUTS];
    size_t input_count;
    uint32_t neighbours;
    bool cancelled, is_hopeless, is_timed;

    struct run_record *record;
    struct child children[MOST_CHILDREN];
    size_t child_count, results_given;
    struct place room, first;
    struct plan *object; /* that it is about to put */
    uint64_t put_handle;
    bool is_storeless, is_waiting, awaits_put, is_reclaiming;
    int code;
};

struct worker {
    struct worker *next;
    struct sim_lease *lease;
    struct connection connection;
    TAILQ_HEAD(, job) jobs;
    struct job *coming, *running;
    struct worker *slots[NEIGHBOURS];
    enum death_cause cause;
    uint64_t last_started, handle_count;
    uint16_t epoch;
    bool is_dead, stalled;
};

void worker_say(struct worker *worker, enum frame_kind kind, const void *body, size_t size);
void worker_stall(struct worker *worker);
/* The running job has posted its result. */
void worker_job_done(struct job *job);

void job_start(struct job *job);
void job_on_answer(struct worker *worker, const struct frame *frame);
void job_on_reply(struct job *job, const struct frame *frame);

#endif
