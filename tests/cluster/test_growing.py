"""A cluster grows while work waits, and gives idle nodes back."""

import pytest
from elastic import (
    SMALL,
    await_no_pool_jobs,
    await_runs,
    let,
    pool_jobs,
    pools,
    runs,
    submit_program,
)
from lab import until


def test_it_grows_to_its_maximum_and_shrinks_without_losing_an_object(lab):
    job = submit_program(
        lab,
        f"{SMALL} -t 30 --ray-max-nodes=3 --ray-shrink-after=3s",
        """
        jobs = set(ray.get([gated.remote(i) for i in range(6)]))

        @ray.remote(label_selector={"sray/pool": "default"}, max_retries=0)
        def make():
            return os.environ["OF_THE_SCRIPT"], bytes(10_000_000)

        large = make.remote()
        ray.wait([large], fetch_local=False)
        step("holding")
        print("RESULT", __import__("json").dumps([len(jobs), ray.get(large)[0]]))
        del large
        step("released")
        """,
        before="export OF_THE_SCRIPT=yes",
    )
    await_runs(job, 3)
    job.wait_for("joined the cluster, which now has 3 nodes")
    added = [lab.job(number) for number in pool_jobs(job)]
    assert len(added) == 2
    for one in added:
        assert (one.field("NumCPUs"), one.field("MinMemoryNode")) == (job.field("NumCPUs"), "1G")
        assert one.field("EndTime") <= job.field("EndTime")
    status = lab.status(job.id)
    assert [node["pool"] for node in status["nodes"]] == [None, "default", "default"]
    assert [one["state"] for one in status["pools"][0]["jobs"]] == ["running"] * 2

    let(job).wait_for("left the cluster, which now has 2 nodes: it was idle")
    job.wait_for("holding")
    idle_for_long = lab.run("sleep 6; sray status --job " + str(job.id)).stdout
    assert "2 nodes" in idle_for_long and "draining" not in idle_for_long
    let(job, "holding").wait_for("left the cluster, which now has 1 node: it was idle")
    assert let(job, "released").result() == [3, "yes"]
    assert len(runs(job)) == 6
    assert job.output.count("joined the cluster, which now has") == len(pool_jobs(job))
    until(lambda: not pool_jobs(job, "pending,running,completing"), "the pool's jobs to end")
    assert set(pool_jobs(job).values()) == {"COMPLETED"}
    assert "sray: warning" not in job.output and not list(lab.home.glob(f"ray-{job.id}*"))


@pytest.mark.slow
def test_the_cheapest_pool_that_fits_is_asked_and_none_for_what_fits_none(lab):
    job = submit_program(
        lab,
        f"{SMALL} --ray-head-cpus=0",
        """
        from ray.util.placement_group import placement_group

        too_large = gated.options(num_gpus=3).remote("too large")
        unknown = gated.options(resources={"a": 1}).remote("unknown")
        too_many = placement_group([{"CPU": 2}] * 4, "STRICT_SPREAD")
        step("asked")
        on_cpu = gated.remote("cpu")
        step("has_cpu")

        @ray.remote(num_gpus=1, resources={"licence": 1})
        class Model:
            def mask(self):
                return os.environ["CUDA_VISIBLE_DEVICES"]

        print("mask", ray.get(Model.remote().mask.remote()))
        """,
        before="""
        sray scale --name gpu --max 1 -- -c 2 --gres gpu:1 --ray-args='--resources={"licence":1}'
        sray scale --name cpu --max 2 --idle never -- -c2 --mem=1G""",
    )
    job.wait_for("asked")
    until(lambda: job.output.count("(this counts the pools at their largest)") == 3, "3 lines")
    assert pool_jobs(job) == {}
    let(job, "asked")
    await_runs(job, 1)
    assert [len(pool["jobs"]) for pool in pools(job).values()] == [0, 1]
    assert "mask 0" in let(job, "has_cpu").succeed()
    assert len(pool_jobs(job)) == 2
    await_no_pool_jobs(job)


@pytest.mark.slow
def test_a_placement_group_and_request_resources_make_it_grow(lab):
    job = submit_program(
        lab,
        f"{SMALL} --ray-max-nodes=4 --ray-shrink-after=2s",
        """
        from ray.autoscaler.sdk import request_resources
        from ray.util.placement_group import placement_group, remove_placement_group

        group = placement_group([{"CPU": 1}] * 3, "STRICT_SPREAD")
        ray.get(group.ready())
        step("placed")
        request_resources(num_cpus=2)
        remove_placement_group(group)
        step("wished")
        request_resources(num_cpus=3)
        step("wished_more")
        """,
    )
    job.wait_for("joined the cluster, which now has 3 nodes")
    let(job, "placed").wait_for("left the cluster, which now has 2 nodes")
    assert len(pool_jobs(job)) == 2
    assert "2 nodes" in lab.run(f"sleep 5; sray status --job {job.id}").stdout
    let(job, "wished")
    until(lambda: job.output.count("joined the cluster, which now has 3") == 2, "a third node")
    let(job, "wished_more").succeed()
    assert len(pool_jobs(job)) == 3


@pytest.mark.slow
def test_a_lost_node_is_replaced_and_max_0_drains_the_pool(lab):
    job = submit_program(
        lab,
        f"{SMALL} --ray-head-cpus=0 --ray-max-nodes=2",
        "ray.get(gated.remote(0)); step('done')",
    )
    await_runs(job, 1)
    (first,) = pool_jobs(job)
    lab.run(f"scancel --full --signal=KILL {first}")
    await_runs(job, 2)
    assert (
        "draining" in lab.run(f"sray scale --job {job.id} --max 0; sray status -j {job.id}").stdout
    )
    let(job).wait_for("which now has 1 node: its pool was made smaller")
    let(job, "done").succeed()
    assert len(runs(job)) == 2 and len(pool_jobs(job)) == 2


@pytest.mark.slow
def test_an_idle_node_stays_while_its_worker_owns_an_object_elsewhere(lab):
    job = submit_program(
        lab,
        f"{SMALL} -w n1 --ray-head-cpus=0 --ray-shrink-after=2s --ray-logs=/tmp/only-here",
        """
        @ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})
        def inner():
            return bytes(1 << 20)

        [made] = ray.get(ray.remote(lambda: [inner.remote()]).remote())
        ray.wait([made], fetch_local=False)
        step("holding")
        print("RESULT", len(ray.get(made)))
        del made
        step("released")
        """,
        before="sray scale --max 1 -- -w n2 -c1 --mem=1G",
    )
    job.wait_for("holding")
    lab.run("sleep 10")
    assert "left the cluster" not in job.output
    let(job, "holding").wait_for("left the cluster, which now has 1 node: it was idle")
    assert let(job, "released").result() == 1 << 20
    for node in lab.nodes:
        lab.on(node, "rm -rf /tmp/only-here")
