"""`sray check` measures the links, and names the node whose link is cut, blocked or slow."""

import json

import pytest
from lab import ACTIVATE, CACHE
from wiring import add_network, drop, drop_calls, throttle, unplug


class Cluster:
    """Three nodes whose cluster is on a network that Slurm does not need."""

    def __init__(self, lab):
        self.lab = lab
        add_network(lab, "data", "198.18.1")
        self.job = lab.sbatch("-N3 --ray-cluster --ray-iface=data", "echo formed; sleep 600")
        self.job.wait_for("formed")

    def check(self, flags=""):
        return self.lab.run(f"sray check --job {self.job.id} {flags}", check=False)

    def failures(self):
        done = self.check("--json")
        result = json.loads(done.stdout)
        assert (done.returncode, result["passed"]) == (1, False)
        return {n["name"]: n["problem"] for n in result["nodes"] if n["status"] == "failed"}


@pytest.fixture
def cluster(make_lab):
    return Cluster(make_lab(nodes=3))


def test_every_pair_is_measured_and_a_slow_node_is_named(cluster):
    throttle(cluster.lab, "data", "n2")
    done = cluster.check("--json")
    result = json.loads(done.stdout)

    assert (done.returncode, result["passed"]) == (0, True)
    assert "round 3 of 3" in done.stderr
    assert len({(link["from"], link["to"]) for link in result["links"]}) == 6
    assert all(link["mbps"] > 0 and link["round_trip_ns"] > 0 for link in result["links"])
    slow = result["nodes"][1]
    assert (slow["address"], slow["status"]) == ("198.18.1.2", "slow")
    assert "sends slowly" in slow["problem"]
    assert slow["send_mbps"] <= 8


@pytest.mark.slow
def test_a_one_way_block_is_named(cluster):
    drop_calls(cluster.lab, "n3", caller="198.18.1.2")
    assert cluster.failures() == {"n2": "cannot reach n3"}


@pytest.mark.slow
def test_a_cut_link_is_named(cluster):
    unplug(cluster.lab, "data", "n2")
    done = cluster.check()
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if " -> " not in line}

    assert done.returncode == 1
    assert rows["n2"].endswith("failed: unreachable")
    assert "failed" not in rows["n1"] + rows["n3"]
    assert "n1 -> n2: cannot connect from 198.18.1.1 to 198.18.1.2" in done.stdout


@pytest.mark.slow
def test_a_link_that_loses_large_packets_is_named(cluster):
    drop(cluster.lab, "n3", "ip saddr 198.18.1.1 ip length > 1000")
    done = cluster.check()
    assert done.returncode == 1
    assert "n1 -> n3: small packets pass but large ones do not" in done.stdout


@pytest.mark.slow
def test_a_node_that_slurm_cannot_reach_is_named(cluster):
    drop_calls(cluster.lab, "n3", caller="198.18.0.0/24")
    failures = cluster.failures()
    cluster.lab.on("n3", "nft flush ruleset", check=True)
    assert failures == {"n3": "does not answer through Slurm"}


@pytest.mark.slow
def test_check_on_guards_the_script(make_lab):
    lab = make_lab()
    options = "-N2 --ray-cluster --ray-check=on"
    output = lab.sbatch(options, "echo the script ran").succeed()
    assert output.index("VERDICT") < output.index("the script ran")

    # Forming the cluster takes only calls to the head, so nothing else would notice this.
    drop(lab, "n2", "ip saddr 198.18.0.2 tcp dport > 6818 tcp flags & (syn | ack) == syn")
    job = lab.sbatch(options, "echo the script ran")
    assert job.wait() == 125
    assert "n1 -> n2: cannot connect" in job.output
    assert "the script ran" not in job.output


def test_a_lone_node_passes_in_slurm_and_outside(lab):
    done = lab.run("srun --ray-cluster sray check && sray run sray check")
    assert done.stdout.count("no link to measure") == 2


@pytest.mark.slow
def test_nodes_that_need_steps_of_their_own_are_checked_together(lab):
    """Three GPUs on two nodes take two sruns."""
    lab.sbatch("-N2 --gpus=3 --ray-cluster", "sray check --json >uneven.json").succeed()
    links = json.loads((lab.home / "uneven.json").read_text())["links"]
    assert [(link["from"], link["to"]) for link in links] == [("n1", "n2"), ("n2", "n1")]


@pytest.mark.slow
def test_allreduce_uses_the_clusters_network(make_lab):
    lab = make_lab()
    add_network(lab, "data", "198.18.1")
    script = f"""
        . {CACHE}/venv-ml/bin/activate
        sray check --allreduce --json >result.json
        sray check --allreduce
    """
    output = lab.sbatch("-N2 -c2 --mem=3G --ray-cluster --ray-iface=data", script).succeed()
    result = json.loads((lab.home / "result.json").read_text())["allreduce"]

    assert (result["backend"], result["transport"], result["ranks"]) == ("Gloo", "TCP on data", 2)
    assert result["bus_mbps"] == pytest.approx(result["bytes"] * 8000 / result["ns"], abs=1)
    assert "GB/s, by Gloo over TCP on data" in output
    sent = json.loads(lab.on("n2", "ip -j -s link show eth0").stdout)[0]["stats64"]["tx"]["bytes"]
    assert sent < result["bytes"]


@pytest.mark.slow
def test_allreduce_without_torch_says_so(lab):
    job = lab.sbatch("-c2 --mem=3G --ray-cluster", f"{ACTIVATE}; sray check --allreduce")
    assert job.wait() == 1
    assert "has no torch" in job.output
