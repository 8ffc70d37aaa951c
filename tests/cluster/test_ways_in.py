"""--ray-workers, --ray-join, salloc, sray run, and jobs of other shapes."""

import json

import pytest
from lab import ACTIVATE, VENV, result_in, until

ALIVE = (
    """python -c 'import ray; ray.init(); print("alive:", sum(n["Alive"] for n in ray.nodes()))'"""
)


def members(status):
    return [(node["name"], node["job"], node["cpus"]) for node in status["nodes"]]


def test_workers_with_a_command_from_a_login_shell(lab):
    output = lab.run(f"{ACTIVATE}; srun -N2 -c2 --ray-workers python probe.py").stdout
    assert [(node["host"], node["CPU"]) for node in result_in(output)["nodes"]] == [
        ("n1", 2),
        ("n2", 2),
    ]


@pytest.mark.slow
def test_workers_inside_a_cluster_are_not_counted_twice(lab):
    job = lab.sbatch("--ray-cluster -N2 -c2", "srun --ray-workers sray status --json 2>/dev/null")
    status = json.loads(job.succeed())
    assert (status["step"], members(status)) == (None, [("n1", job.id, 2), ("n2", job.id, 2)])


@pytest.mark.slow
def test_bare_workers_that_start_together_form_one_cluster(lab):
    job = lab.sbatch(
        "-N2 -c2",
        f"""
        {ACTIVATE}
        for node in n1 n2; do srun -N1 -n1 -w $node --ray-workers & done
        wait -n && wait -n && echo both ended well
        """,
    )
    until(lambda: job.output.count("serving until stopped") == 2 or job.ended(), "both to serve")
    status = lab.status(job.id)
    assert (status["state"], status["node_count"]) == ("ready", 2)
    assert f"sray env --job {job.id}.{status['step']}" in job.output
    assert lab.status(f"{job.id}.{1 - status['step']}")["address"] == status["address"]
    lab.run(f"sray stop --job {job.id}.{status['step']}")
    assert "both ended well" in job.succeed()


def test_other_jobs_grow_and_shrink_a_cluster(lab):
    host = lab.hold("--ray-cluster -w n1 -c2")
    joined = lab.hold(f"--ray-join={host.id} -w n2 -c3 --gres=gpu:1", start=False)
    assert members(lab.status(host.id)) == [("n1", host.id, 2), ("n2", joined.id, 3)]
    assert "only lends nodes" in lab.run(f"sray stop --job {joined.id}", check=False).stderr
    assert sorted(lab.run(f"sray exec --all --job {host.id} hostname").stdout.split()) == [
        "n1",
        "n2",
    ]

    # A joined job on the head's own node, which is one more raylet there.
    seen = result_in(lab.run(f"srun -w n1 --ray-join={host.id} {VENV}/bin/python probe.py").stdout)
    assert sorted((node["host"], node["CPU"]) for node in seen["nodes"]) == [
        ("n1", 1),
        ("n1", 2),
        ("n2", 3),
    ]

    refused = lab.run(f"srun --ray-join={host.id} true", "bob", check=False)
    assert refused.returncode == 125 and "belongs to alice" in refused.stderr

    assert "alive: 2" in joined.release(f"sray stop; {ALIVE}").succeed()
    assert "only lends nodes" in joined.output
    assert members(lab.status(host.id)) == [("n1", host.id, 2)]
    lender = lab.sbatch("-w n2", f"srun --ray-join={host.id}")
    lender.wait_for("serving until stopped")
    assert "alive: 2" in host.release(ALIVE).succeed()
    assert f"n2 of job {joined.id} left the cluster" in host.output
    assert "has ended" in lender.succeed()


@pytest.mark.slow
def test_a_joined_jobs_command_can_be_the_first_client(lab):
    host = lab.hold("--ray-cluster -w n1", start=False)
    joined = lab.sbatch(f"--ray-join={host.id} -w n2", f"{ACTIVATE}; python probe.py")
    assert [node["host"] for node in joined.result()["nodes"]] == ["n1", "n2"]

    unfinished = lab.hold(f"--ray-join={host.id} -w n2", start=False)
    host.release().succeed()
    assert unfinished.wait() == 125
    assert f"the cluster of job {host.id} has ended" in unfinished.output


@pytest.mark.slow
def test_salloc_without_the_interactive_step(make_lab):
    lab = make_lab(CONF="LaunchParameters=send_gids")
    lab.write(
        "shell",
        """
        echo "shell on $(hostname)${RAY_ADDRESS:+ with Ray}"
        srun sh -c 'echo "$(hostname) of $SRAY_NODES"'
        srun -N1 -n1 -w n2 sh -c 'echo "$(hostname) of $SRAY_NODES"'
        sbatch -Q -W -N1 -o plain.out --wrap 'echo "plain${SRAY_NODES:+ no more}"' && cat plain.out
        """,
    )
    output = lab.run("salloc -Q -N2 --ray-cluster <<< '. ./shell </dev/null'").stdout
    assert output == "shell on login\nn1 of 2\nn2 of 1\nplain\n"


def test_sray_run_with_no_plugin(make_lab):
    lab = make_lab(plugin=None)
    job = lab.sbatch("-N2 -c2", f"{ACTIVATE}; sray run python probe.py")
    assert [node["CPU"] for node in job.result()["nodes"]] == [2, 2]

    report = """sh -c 'echo "$(hostname) $SRAY_NODES $SRAY_CPUS"'"""
    assert (
        lab.run(f"srun -N2 -n4 -m cyclic --ntasks-per-node=2 sray run {report}").stdout
        == "n1 2 4\n"
    )
    assert lab.run(f"salloc -Q -N2 -c3 sray run {report}").stdout == "n1 2 6\n"


def test_sray_run_with_no_slurm_and_no_munge(make_lab):
    lab = make_lab(nodes=1)
    path = f"{VENV}/bin:{lab.prefix}/bin:/usr/bin"
    as_alice = f"setpriv --reuid=alice --regid=100 --clear-groups env -i HOME=$PWD PATH={path}"
    command = (
        "sray run --dashboard=off --object-store=100M sh -c 'python probe.py && sray exec hostname'"
    )
    done = lab.on(
        "n1",
        f"unshare -m sh -c 'mount -t tmpfs none /run/munge && exec \"$@\"' - {as_alice} {command}",
        check=True,
    )
    assert [node["host"] for node in result_in(done.stdout)["nodes"]] == ["n1"]
    assert done.stdout.endswith("\nn1\n")


def test_a_heterogeneous_job_is_one_cluster(lab):
    job = lab.sbatch(
        "--ray-cluster -N1 -c4 -w n1\n#SBATCH hetjob\n#SBATCH -N1 -c2 --gres=gpu:a40:2 -w n2",
        f"{ACTIVATE}; python probe.py && sray exec --all hostname | sort | xargs",
    )
    first, second = job.result()["nodes"]
    assert (first["CPU"], "GPU" in first, second["CPU"], second["GPU"]) == (4, False, 2, 2)
    assert [node["labels"]["sray/component"] for node in (first, second)] == ["0", "1"]
    assert "a40" in second["labels"].values() and "a40" not in first["labels"].values()
    assert "n1 n2" in job.output


@pytest.mark.slow
def test_a_heterogeneous_step_is_one_cluster(lab):
    line = "srun --ray-cluster -w n1 -c4 : -w n2 -c2 --gres=gpu:2 sray status --json"
    status = json.loads(lab.run(line).stdout)
    assert [(node["component"], node["cpus"], node["gpus"]) for node in status["nodes"]] == [
        (0, 4, 0),
        (1, 2, 2),
    ]


@pytest.mark.slow
def test_each_element_of_an_array_has_its_own_cluster(lab):
    array = lab.sbatch(
        "--ray-cluster -N2 --array=1-3 -o slurm-%A.out --open-mode=append",
        "echo holding; sleep 600",
    )
    until(lambda: array.output.count("holding") == 3, "the elements to run")
    statuses = [lab.status(f"{array.id}_{index}") for index in (1, 2, 3)]
    assert len({status["address"] for status in statuses}) == 3
    assert [status["node_count"] for status in statuses] == [2, 2, 2]
    assert lab.status(array.id)["node_count"] == 2
