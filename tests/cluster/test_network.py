"""All nodes, the driver and their libraries end up on one network: the fastest that works."""

import json

import pytest
from lab import ACTIVATE
from wiring import add_fast_network, add_network, unplug

SLURMS = ["198.18.0.2", "198.18.0.3"]
FAST = ["198.18.1.1", "198.18.1.2"]


def form(lab, options=""):
    """Returns the addresses of a cluster on both nodes, and what its job printed."""
    script = "sray status; sray status --json >status.json"
    output = lab.sbatch(f"-N2 --ray-cluster {options}", script).succeed()
    status = json.loads((lab.home / "status.json").read_text())
    return [node["address"] for node in status["nodes"]], output


def add_dead_ends(lab):
    """Each node gets a container bridge, and a default route through a bridge of its own."""
    for number, node in enumerate(lab.nodes, 1):
        for name, address in ("docker0", f"198.18.7.{number}"), ("nat0", "198.18.8.1"):
            script = f"""
                ip link add {name} type veth peer name {name}-end &&
                ip addr add {address}/24 dev {name} &&
                ip link set {name} up && ip link set {name}-end up
            """
            lab.on(node, script, check=True)
        lab.on(node, "ip route add default via 198.18.8.254", check=True)


def test_ray_the_driver_and_the_libraries_use_the_fastest_network(make_lab):
    lab = make_lab()
    add_dead_ends(lab)
    add_fast_network(lab, "fast", "198.18.1")
    lab.on("n2", "ip link set fast down; ip link set fast name quick up", check=True)
    lab.write(
        "where.py",
        """
        import json, os, ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

        def where():
            names = "VLLM_HOST_IP", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "NCCL_IB_HCA"
            return [ray.util.get_node_ip_address(), *map(os.environ.get, names)]

        ray.init()
        task = ray.remote(where)
        places = [On(node["NodeID"], soft=False) for node in ray.nodes()]
        calls = [task.options(scheduling_strategy=place).remote() for place in places]
        print("RESULT", json.dumps({"driver": where(), "tasks": sorted(ray.get(calls))}))
        """,
    )
    job = lab.sbatch("-N2 -c2 --mem=3G --ray-cluster", f"{ACTIVATE}; python where.py; sray status")
    result = job.result()

    on_head = [FAST[0], FAST[0], "fast", "fast", None]
    assert result["driver"] == on_head
    assert result["tasks"] == [on_head, [FAST[1], FAST[1], "quick", "quick", None]]
    assert "198.18.1.0/24: the fastest working network that all nodes share; 40 Gb/s" in job.output
    assert "warning" not in job.output


@pytest.mark.slow
def test_iface_overrides_and_a_dead_network_is_passed_over(make_lab):
    lab = make_lab()
    add_fast_network(lab, "fast", "198.18.1")
    assert form(lab, "--ray-iface=eth0")[0] == SLURMS
    assert form(lab, "--ray-iface=198.18.0.0/24")[0] == SLURMS

    job = lab.sbatch("-N2 --ray-cluster --ray-iface=ib0", "true")
    assert job.wait() == 125
    assert "cannot use the network ib0: n1 has only" in job.output

    unplug(lab, "wire", "n2")
    addresses, output = form(lab)
    assert addresses == SLURMS
    assert "n2: cannot reach the head at 198.18.1.1" in output


@pytest.mark.slow
def test_a_dead_network_that_was_asked_for_fails_the_job(make_lab):
    lab = make_lab()
    add_network(lab, "data", "198.18.1")
    unplug(lab, "data", "n2")
    job = lab.sbatch("-N2 --ray-cluster --ray-iface=data", "echo the script ran")
    assert job.wait() == 125
    assert "n2: cannot reach the head at 198.18.1.1" in job.output
    assert "the script ran" not in job.output


@pytest.mark.slow
def test_nodes_that_share_no_subnet_use_their_routes(make_lab):
    lab = make_lab()
    add_dead_ends(lab)
    for node, address in zip(lab.nodes, SLURMS, strict=True):
        script = f"""
            ip addr add {address}/32 dev eth0 && ip addr del {address}/24 dev eth0 &&
            ip route add 198.18.0.0/24 dev eth0
        """
        lab.on(node, script, check=True)
    addresses, output = form(lab)
    assert addresses == SLURMS
    assert "the route by which the nodes reach the head" in output


@pytest.mark.slow
def test_what_the_user_or_a_conf_file_sets_reaches_the_workers_unchanged(make_lab):
    lab = make_lab()
    lab.write(".nccl.conf", "NCCL_SOCKET_IFNAME=ib\n")
    script = f"""
        {ACTIVATE}; export GLOO_SOCKET_IFNAME=mine
        sray start
        sray exec --all sh -c 'echo $SLURMD_NODENAME $GLOO_SOCKET_IFNAME ${{NCCL_SOCKET_IFNAME-no}}'
    """
    output = lab.sbatch("-N2 -c2 --mem=3G --ray-cluster", script).succeed()
    assert {"n1 mine no", "n2 mine no"} <= set(output.splitlines())
