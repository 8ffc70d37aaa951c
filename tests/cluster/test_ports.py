"""Ports come from the job id, and a port that is taken does no harm."""

import json

import pytest
from lab import ACTIVATE, until

SQUATTER = """
    import socket, sys, time
    held = [socket.create_server(("", int(port))) for port in sys.argv[1:]]
    open("/run/squatting", "w").close()
    time.sleep(3600)
"""

FOUR_ACTORS_A_CPU = """
    import ray
    ray.init()
    Actor = ray.remote(num_cpus=0)(type("Actor", (), {"ping": lambda self: 1}))
    actors = [Actor.remote() for _ in range(8)]
    print("answers:", sum(ray.get([actor.ping.remote() for actor in actors])))
"""


def squat(lab, host, ports):
    lab.write("squat.py", SQUATTER)
    words = " ".join(map(str, ports))
    lab.on(host, f"/usr/bin/python3 squat.py {words} </dev/null >/dev/null 2>&1 &")
    until(lambda: lab.on(host, "test -e /run/squatting").returncode == 0, "the ports to be taken")


def test_rays_usual_ports_and_the_jobs_first_block_are_taken(make_lab):
    lab = make_lab()
    first_block = 20000 + 32  # of job 1
    for host in lab.nodes:
        squat(
            lab, host, [6379, 8265, 10001, 10002, 44217, 44227, 52365, first_block, first_block + 2]
        )
    job = lab.hold("--ray-cluster -N2 --ray-dashboard=on")
    assert job.id == 1
    ports = lab.status(job.id)["ports"]
    assert ports["control"] != first_block

    # Whatever listens is in the job's block, or on a port that the kernel chose.
    listening = lab.on(
        "n1", "ss -Hltnp | grep -v 'slurmd' | grep -vF \"pid=$(pgrep -of squat.py),\""
    ).stdout
    for port in {int(line.split()[3].rsplit(":", 1)[1]) for line in listening.splitlines()}:
        assert ports["control"] <= port < ports["first_free"] or port >= 32768, listening

    lab.write("actors.py", FOUR_ACTORS_A_CPU)
    assert "answers: 8" in job.release("python actors.py").succeed()


def test_jobs_whose_ids_map_to_one_block(make_lab):
    lab = make_lab(keys="ports=10016-10079")  # two blocks, in Ray's default range for workers
    first = lab.hold("--ray-cluster -w n1", start=False)
    lab.sbatch("-N1", "true").succeed()
    third = lab.hold("--ray-cluster -w n1", start=False)
    statuses = [lab.status(job.id) for job in (first, third)]
    assert [status["job"] for status in statuses] == [1, 3]
    assert {status["ports"]["control"] for status in statuses} == {10016, 10048}

    crowded = lab.sbatch("--ray-cluster -w n1", "true")
    assert crowded.wait() == 125
    assert "none of this job's 2 blocks of ports is free" in crowded.output
    assert len(third.release("python probe.py").result()["nodes"]) == 1


def test_a_wide_ephemeral_range_is_avoided(make_lab):
    lab = make_lab()
    for host in lab.nodes:
        lab.on(host, "sysctl -w net.ipv4.ip_local_port_range='9000 65000'", check=True)
    job = lab.sbatch(
        "--ray-cluster -N2", f"sray status --json > status.json; {ACTIVATE}; python probe.py"
    )
    assert len(job.result()["nodes"]) == 2
    assert json.loads((lab.home / "status.json").read_text())["ports"]["first_free"] + 16 <= 9000


@pytest.mark.slow
def test_the_users_ports_are_free(lab):
    bind = "import socket; [socket.socket().bind(('', $SRAY_FREE_PORT + i)) for i in range(16)]"
    assert (
        lab.sbatch("--ray-cluster", f'/usr/bin/python3 -c "{bind}" && echo bound').succeed()
        == "bound\n"
    )
