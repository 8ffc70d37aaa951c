/* What a seed picks from: things that users do, and faults. Each gets a node at random. */
#include "world.h"

static int64_t draw_outage(void)
{
    return one_in(2) ? draw(1, SECONDS(20)) : one_in(2) ? draw(1, SECONDS(150)) : FOREVER;
}

struct options draw_options(size_t nodes)
{
    struct options options = {.nodes = nodes, .start_timeout_s = 120};

    options.minimum = one_in(2) ? (size_t)draw(1, (int64_t)nodes) : 0;
    options.idle_timeout_s = one_in(4) ? 60 : 0;
    options.has_command = !one_in(5);
    options.is_interactive = options.has_command && one_in(3);
    options.ignores_sigterm = one_in(5);
    options.keeps_logs = one_in(5);
    options.outlives_sigterm = one_in(2);
    options.handles_warning = one_in(2);
    options.time_limit_s = one_in(3) ? (int)draw(120, 1200) : 0;
    return options;
}

static void connect(struct machine *machine)
{
    client_start(machine, !one_in(3), false);
}

static void work(struct machine *machine)
{
    (void)machine;
    if (world.proxy >= PROXY_ADMITS_DRIVERS)
        work_for(draw(SECONDS(30), SECONDS(150)));
}

static void finish_command(void *job)
{
    command_end(job, one_in(4) ? COMMAND_FAILURE : 0);
}

static void submit(struct machine *machine)
{
    (void)machine;
    if (world.proxy != PROXY_ADMITS_ALL || world.core.dashboard != DASHBOARD_WANTED ||
        world.submitted_until || !OWN_JOB->command_runs)
        return;
    trace("a job is submitted to Ray");
    world.submitted_until = world.now + draw(1, SECONDS(100));
    world.submitted_job_fails = one_in(3);
    if (one_in(2)) /* with --no-wait, on the script's last line */
        after(draw_delay(SECONDS(1)), &OWN_JOB->leader, finish_command, OWN_JOB);
}

static void ask_status(struct machine *machine)
{
    struct message request = {.type = MESSAGE_GET_STATUS};

    (void)machine;
    request.get_status.at_once = one_in(2);
    request.get_status.measure = one_in(2);
    request.get_status.client_follows = one_in(2);
    caller_start(one_in(10) ? (struct message){0} : request, one_in(5));
}

static void look(struct machine *machine)
{
    static const enum message_type types[] = {MESSAGE_GET_VIEW, MESSAGE_GET_STACKS,
                                              MESSAGE_GET_REPORT};
    struct message request = {.type = types[draw(0, LENGTH(types) - 1)]};

    machine->names[0] = machine->name;
    if (request.type == MESSAGE_GET_STACKS && one_in(3))
        request.get_stacks.nodes = (struct strv){machine->names, 1};
    caller_start(request, one_in(5));
}

static void bring_up(struct machine *machine)
{
    struct message request = {.type = MESSAGE_BRING_UP};

    (void)machine;
    request.bring_up.outside = one_in(2);
    request.bring_up.for_exec = one_in(2);
    caller_start(request, one_in(5));
}

static void arrive(void *context)
{
    (void)context;
    if (world.proxy != PROXY_CLOSED)
        supervisor_step((struct event){.type = EVENT_OUTSIDER_ARRIVED});
}

static void connect_from_outside(struct machine *machine)
{
    (void)machine;
    after(0, &OWN_JOB->leader, arrive, NULL);
}

static void join(struct machine *machine)
{
    struct options options = draw_options((size_t)draw(1, 3));

    (void)machine;
    options.starts_ray = !options.has_command && one_in(2);
    options.offers_head = one_in(5);
    if (world.join_count < JOINS_MAX && world.job_count < JOBS_MAX - 1 &&
        !world.core.scaling.is_submitting && !world.slurm.is_making_job &&
        process_runs(&OWN_JOB->leader))
        joined_job_start(&options);
}

static void scale(struct machine *machine)
{
    int64_t max = draw(0, 6);

    (void)machine;
    if (world.core.state >= CLUSTER_WAITING)
        load_scale((enum pool_kind)draw(0, POOL_KINDS - 1), one_in(3) ? draw(0, max) : UNCHANGED,
                   max, one_in(8) ? 0 : draw(1, SECONDS(100)));
}

/* No pool has 3 GPUs on a node. */
static void burst(struct machine *machine)
{
    if (world.core.scaling.pool_count == 0)
        scale(machine);
    if (world.proxy >= PROXY_ADMITS_DRIVERS)
        load_add(draw(1, 30), one_in(2) ? 0 : draw(1, 3), draw(1, SECONDS(300)));
}

static void keep_busy(struct machine *machine)
{
    if (world.seen.ready && machine->has_raylet && !machine->is_draining)
        machine->busy_until = world.now + draw(1, SECONDS(200));
}

static void end_driver(void *machine)
{
    ((struct machine *)machine)->has_driver = false;
}

static void start_driver(struct machine *machine)
{
    machine->has_driver |= world.seen.ready && machine->has_raylet && !machine->is_draining;
    after(draw(1, SECONDS(200)), NULL, end_driver, machine);
}

static void drain(struct machine *machine)
{
    struct message request = {MESSAGE_DRAIN,
                              .drain.left_ms = one_in(2) ? draw(1, SECONDS(100)) : 0};

    machine->names[0] = machine->name;
    if (one_in(2))
        request.drain.job = machine->job->id;
    else
        request.drain.nodes = (struct strv){machine->names, 1};
    caller_start(request, false);
}

static void crowd_queue(struct machine *machine)
{
    (void)machine;
    trace("the queue gets crowded");
    if (one_in(2))
        world.slurm.full_until = world.now + draw(1, SECONDS(600));
    else if (one_in(2))
        world.slurm.has_long_queue = true;
    else
        world.slurm.pool_time_limit = draw(SECONDS(120), SECONDS(600));
}

static void trouble_slurm(struct machine *machine)
{
    struct slurm *slurm = &world.slurm;
    int64_t until = world.now + draw(1, SECONDS(400));

    (void)machine;
    fault_of_cluster("slurmctld is slow, refuses jobs, fails them, or is away", false);
    if (one_in(3))
        slurm->is_slow = true;
    else if (one_in(4))
        slurm->jobs_fail = true;
    else
        *(one_in(2) ? &slurm->refuses_until : &slurm->absent_until) = until;
}

static void kill_daemon(struct machine *machine)
{
    (void)machine;
    if (world.core.config.recovers)
        fault_kill_daemon(one_in(2) ? DAEMON_GCS : DAEMON_RAYLET);
}

static void finish(struct machine *machine)
{
    after(0, &machine->job->leader, finish_command, machine->job);
}

static void stop(struct machine *machine)
{
    (void)machine;
    caller_start((struct message){MESSAGE_SHUT_DOWN, .shut_down.spare_command = one_in(3)}, false);
}

static void cancel(struct machine *machine)
{
    fault_cancel(machine->job);
}

static void suspend(struct machine *machine)
{
    (void)machine;
    suspend_all(draw(1, one_in(4) ? SECONDS(5) : SECONDS(3600)));
}

static void spoil_node(struct machine *machine)
{
    fault_defect(machine, (enum defect)draw(0, DEFECT_COUNT - 1));
}

static void spoil_ray(struct machine *machine)
{
    fault_defect(machine, one_in(2) ? IS_SLOW : LACKS_RAY);
}

static void spoil_environment(struct machine *any)
{
    enum defect defect = one_in(2) ? IS_SLOW : LACKS_RAY;

    for_each_machine (machine, any->job)
        fault_defect(machine, defect);
}

static void kill_raylet_again(void *machine)
{
    if (!OWN_JOB->is_cancelled)
        fault_kill_raylet(machine);
}

static void keep_killing_raylet(struct machine *machine)
{
    for (int i = 0; i < 5; i++)
        after(SECONDS(10) * i, NULL, kill_raylet_again, machine);
}

static void freeze_node(struct machine *machine)
{
    fault_freeze_node(machine, draw_outage());
}

static void freeze_ray(struct machine *machine)
{
    if (one_in(2))
        fault_freeze_gcs(draw_outage());
    else
        fault_freeze_ray(machine, draw_outage());
}

static void cut(struct machine *machine)
{
    fault_cut(machine, draw_outage());
}

static void congest(struct machine *machine)
{
    fault_congest(one_in(2) ? HEAD : machine);
}

static void cut_job(struct machine *any)
{
    int64_t duration = draw_outage();

    for_each_machine (machine, any->job)
        fault_cut(machine, duration);
}

static void preempt_job(struct machine *any)
{
    fault_preempt_job(any->job, draw(SECONDS(1), SECONDS(200)));
}

static void shrink(struct machine *machine)
{
    if (machine != machine->job->machines)
        fault_shrink(machine->job, (size_t)(machine - machine->job->machines));
}

static void suspend_job(struct machine *machine)
{
    fault_suspend_job(machine->job, draw(SECONDS(1), SECONDS(600)));
}

static void lose_leader(struct machine *machine)
{
    if (machine->job != OWN_JOB && one_in(2))
        fault_kill_leader(machine->job);
    else if (machine->job != OWN_JOB)
        fault_cut_leader(machine->job, draw_outage());
}

static void connect_badly(struct machine *machine)
{
    fault_of_cluster("a client's environment cannot be read", true);
    client_start(machine, true, true);
}

static void stop_slurm(struct machine *machine)
{
    (void)machine;
    fault_of_cluster("slurmctld is down", false);
    world.is_slurm_down = true;
}

static void kill_dashboard(struct machine *machine)
{
    (void)machine;
    fault_of_cluster("the dashboard dies", false);
    world.has_dashboard_died = true;
}

static void garble_answers(struct machine *machine)
{
    (void)machine;
    fault_of_cluster("Ray cannot tell what work it has", true);
    world.cannot_tell_work = true;
}

static void spoil_disk(struct machine *machine)
{
    (void)machine;
    fault_of_cluster("the report's file system is full, or hangs", false);
    *(one_in(2) ? &world.is_disk_full : &world.does_disk_hang) = true;
}

static void fail_check(struct machine *machine)
{
    (void)machine;
    fault_of_cluster("the network check will fail", world.core.config.checks_network);
    world.check_fails = true;
}

/* clang-format off */
const struct incident incidents[] = {
    {connect, 4, false}, {work, 4, false}, {submit, 4, false},
    {ask_status, 2, false}, {bring_up, 2, false}, {connect_from_outside, 1, false},
    {join, 5, false}, {finish, 2, false}, {stop, 1, false}, {cancel, 1, false},
    {suspend, 4, false},
    {scale, 6, false}, {burst, 8, false}, {keep_busy, 3, false}, {start_driver, 1, false},
    {drain, 2, false}, {crowd_queue, 2, false}, {look, 4, false},

    {spoil_node, 6, true}, {spoil_ray, 3, true}, {spoil_environment, 2, true},
    {fault_kill_agent, 3, true}, {fault_kill_raylet, 4, true}, {keep_killing_raylet, 2, true},
    {freeze_node, 3, true}, {freeze_ray, 3, true}, {cut, 4, true}, {cut_job, 1, true},
    {fault_preempt, 1, true}, {preempt_job, 3, true}, {shrink, 2, true}, {suspend_job, 1, true},
    {lose_leader, 2, true}, {connect_badly, 1, true}, {stop_slurm, 1, true},
    {kill_dashboard, 1, true}, {garble_answers, 1, true}, {fail_check, 1, true},
    {congest, 6, true}, {trouble_slurm, 6, true}, {kill_daemon, 4, true}, {spoil_disk, 2, true},
    {NULL, 0, false},
};
/* clang-format on */
