"""A node that is about to leave takes no new work, and finishes what it has."""

import re
import shlex

import pytest
from elastic import SMALL, await_runs, let, pool_jobs, runs, submit_program
from lab import ACTIVATE, check_clean, running_lab, until

# The head has no CPUs, so the first task is on the node that will leave, and the second waits.
TWO_TASKS = """
    first = gated.remote("first")
    step("running")
    while not ray._private.state.state.get_draining_nodes():  # Ray hears a moment after the line
        time.sleep(0.1)
    second = gated.remote("second")
    print("both asked for", flush=True)
    print("RESULT", __import__("json").dumps(ray.get([first, second])))
"""


@pytest.fixture(scope="module")
def module_lab(prefix):
    conf = """
        PreemptType=preempt/partition_prio
        PreemptMode=REQUEUE
        PartitionName=main Nodes=ALL Default=YES GraceTime=60 PriorityTier=1
        PartitionName=urgent Nodes=ALL PriorityTier=2
    """
    with running_lab(prefix, nodes=3, CONF="\n".join(map(str.strip, conf.splitlines()))) as lab:
        yield lab
        check_clean(lab)


def lend(lab, job, node, options=""):
    lent = lab.sbatch(f"--ray-join={job.id} -w {node} -c1 --mem=1G {options}", "sleep 600")
    job.wait_for(f"{node} of job {lent.id} joined")
    return lent


def start_first_task(lab, options=""):
    job = submit_program(lab, f"{SMALL} -w n1 --ray-head-cpus=0", TWO_TASKS)
    job.wait_for("running")
    leaving = lend(lab, job, "n2", options)
    await_runs(job, 1)
    return job, leaving


def let_both(job):
    """Had the first task ended sooner, its node might leave before the program saw it drain."""
    let(job, "running").wait_for("both asked for")
    return let(job)


def finish_both(lab, job, leaving, reason, is_released=False):
    """The first task ends where it is, and the second waits for a node that stays."""
    job.wait_for(f"draining n2 of job {leaving.id}: {reason}")
    node = lab.status(job.id)["nodes"][1]
    assert (node["state"], bool(node["drain_reason"])) == ("draining", True)
    let_both(job).wait_for(f"left the cluster, which now has 1 node: {reason}\n")
    if is_released:
        assert leaving.wait() == 0
    else:
        leaving.wait_for(f"this job's last node has left the cluster: {reason}")
        assert leaving.field("JobState") != "COMPLETED"
    staying = lend(lab, job, "n3")
    assert job.result() == [str(leaving.id), str(staying.id)]
    assert runs(job) == [("first", "n2"), ("second", "n3")]


def test_on_request(lab):
    job, leaving = start_first_task(lab)
    for operand, problem in {
        "n1": "n1 is the head",
        "n3": "the cluster has no node n3",
        "n[2-3]": "the cluster has no node n3",
        f"{job.id}": "that is the cluster's own job",
        "99999": "no nodes of job 99999",
        "n2 --deadline 5": "--deadline=5",
        "": "name one node",
    }.items():
        refused = lab.run(f"sray drain --job {job.id} {operand}", check=False)
        assert refused.returncode != 0 and problem in refused.stderr
    assert "needs --job" in lab.run("sray drain n2", check=False).stderr
    assert "draining" not in job.output

    lab.run(f"sray drain --job {job.id} {leaving.id}")
    finish_both(lab, job, leaving, "`sray drain` asked for it", is_released=True)


@pytest.mark.slow
def test_before_a_joined_jobs_time_limit(lab):
    job, leaving = start_first_task(lab, "-t 2")
    finish_both(lab, job, leaving, "its job is near its time limit")


@pytest.mark.slow
def test_a_joined_script_can_start_a_driver_while_it_drains_and_keeps_it_to_the_end(lab):
    job = lab.hold(f"{SMALL} -w n1")
    program = "import ray, time; ray.init(); print('connected', flush=True); time.sleep(600)"
    wait = f"until grep -q draining slurm-{job.id}.out; do sleep 0.2; done; sleep 5"
    options = f"--ray-join={job.id} -w n2 -c1 --mem=1G -t 1"
    lent = lab.sbatch(options, f"{ACTIVATE}; {wait}; python -c {shlex.quote(program)}")
    lent.wait_for("connected")
    threads = []
    while not lent.ended():
        threads += lab.on("n2", "sleep 1; ps -ww -U 61001 -o nlwp=").stdout.split()
    assert lent.field("JobState") == "TIMEOUT" and max(map(int, threads)) < 200
    job.release().succeed()


@pytest.mark.slow
def test_a_node_stays_for_what_its_running_task_makes_elsewhere(lab):
    job = submit_program(
        lab,
        f"{SMALL} -N2 --ray-head-cpus=0",
        """
        @ray.remote(num_cpus=0, label_selector={"sray/node": "n1"})
        def inner():
            return bytes(1 << 20)

        @ray.remote
        def outer():
            gated._function("outer")
            return [inner.remote()]

        [made] = ray.get(outer.remote())
        ray.wait([made], fetch_local=False)
        step("holding")
        print("RESULT", len(ray.get(made)))
        del made
        step("released")
        """,
    )
    await_runs(job, 1)
    lab.run(f"sray drain --job {job.id} n2")
    until(lambda: lab.pids("n2", "held = ray.put"), "the raylet's holder")
    lab.run("sleep 10")
    let(job).wait_for("holding")
    assert "draining" in lab.run(f"sleep 5; sray status --job {job.id}").stdout
    let(job, "holding").wait_for("left the cluster")
    assert let(job, "released").result() == 1 << 20


@pytest.mark.slow
def test_in_the_grace_time_of_a_preemption(lab):
    job, leaving = start_first_task(lab)
    lab.sbatch("-p urgent -w n2 --exclusive", "sleep 600")
    finish_both(lab, job, leaving, "its job is being preempted")


@pytest.mark.slow
def test_a_pools_job_is_preempted_and_replaced(lab):
    scale = "sray scale --max 1 -- -x n1 -c1 --mem=1G"
    job = submit_program(lab, f"{SMALL} -w n1 --ray-head-cpus=0", TWO_TASKS, before=scale)
    await_runs(job, 1)
    ((_, host),), (first,) = runs(job), pool_jobs(job)
    lab.sbatch(f"-p urgent -w {host} --exclusive", "sleep 600")
    job.wait_for(f"draining {host} of job {first}: its job is being preempted")
    first_job, second_job = let_both(job).result()
    assert first_job == str(first) != second_job and len(runs(job)) == 2


@pytest.mark.slow
def test_at_a_deadline_a_line_says_what_was_lost_and_ray_makes_it_again(lab):
    job = submit_program(
        lab,
        f"{SMALL} -N2 --ray-head-cpus=0",
        """
        large = ray.remote(lambda: bytes(5 << 20)).remote()
        ray.wait([large], fetch_local=False)
        ray.get(gated.remote("task"))
        print("RESULT", len(ray.get(large)))
        """,
    )
    await_runs(job, 1)
    lab.run(f"sray drain --job {job.id} --deadline 4s n2")
    job.wait_for("lost with it: ")
    assert re.search("lost with it: the work on 1 CPU, [56] MiB of objects", job.output)
    lend(lab, job, "n3")
    assert let(job).result() == 5 << 20
    assert runs(job) == [("task", "n2"), ("task", "n3")]


@pytest.mark.slow
def test_a_node_stays_for_as_long_as_its_driver(lab):
    job = lab.hold(f"{SMALL} -w n1")
    lab.write(
        "stay.py",
        """
        import os, ray, time
        ray.init()
        print("connected", flush=True)
        while not os.path.exists("leave"):
            time.sleep(0.1)
        print("RESULT", ray.get(ray.remote(lambda: 7).remote()))
        """,
    )
    lent = lab.sbatch(f"--ray-join={job.id} -w n2 -c1 --mem=1G", f"{ACTIVATE}; python stay.py")
    lent.wait_for("connected")
    lab.run(f"sray drain --job {job.id} n2; sleep 8")
    assert lab.status(job.id)["nodes"][1]["state"] == "draining"
    lab.write("leave", "")
    assert lent.result() == 7
    job.release().succeed()
