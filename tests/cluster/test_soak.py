"""Many starts and many clients: `make soak`."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import ACTIVATE, SUPERVISOR, until

pytestmark = pytest.mark.slow

DIALER = """
    import os, socket, sys
    host, port = os.environ["RAY_ADDRESS"].split(":")
    for _ in range(int(sys.argv[1])):
        with socket.create_connection((host, int(port))) as line:
            line.sendall(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
            assert line.recv(1), "the GCS did not answer"
"""


def test_starts_and_stops_three_at_a_time(lab):
    def start_and_stop(number):
        job = lab.sbatch(
            "--ray-cluster -N2", f"{ACTIVATE}; python probe.py", ["alice", "bob"][number % 2]
        )
        return [node["labels"]["sray/job"] for node in job.result()["nodes"]] == [str(job.id)] * 2

    count = int(os.environ.get("SRAY_SOAK_STARTS", "21"))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start_and_stop, range(count))) == [True] * count


def test_the_supervisor_does_not_grow_with_its_clients(lab):
    job = lab.hold("--ray-cluster")
    supervisor = min(lab.pids("n1", SUPERVISOR))
    lab.write("dialer.py", DIALER)

    def size():
        script = f"cd /proc/{supervisor}; ls fd | wc -l; awk '/RssAnon/ {{print $2}}' status"
        return tuple(map(int, lab.on("n1", script, check=True).stdout.split()))

    def size_after(connections):
        lab.run(
            f"sray exec --job {job.id} env RAY_ADDRESS={address} python dialer.py {connections}"
        )
        until(lambda: size()[0] <= descriptors, "the descriptors to be closed", 30)
        return size()[1]

    descriptors, address = size()[0], lab.status(job.id)["address"]
    warm = size_after(200)
    assert size_after(1000) <= warm + 64  # KiB: the allocator's slack, and a leak of 66 bytes each
