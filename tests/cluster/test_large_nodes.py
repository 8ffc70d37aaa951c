"""Ray's defaults that fail on many cores or a large disk are replaced, unless the user set them."""

import os

import pytest
from lab import ACTIVATE

CORES = 192

COUNT_THREADS = """
    import os, ray
    ray.init()
    count = ray.remote(lambda: [os.cpu_count(), len(os.listdir("/proc/self/task"))])
    print("RESULT", ray.get(count.remote()))
"""

SPILL = """
    import json, ray
    ray.init()

    @ray.remote
    def overfill_store():
        try:
            return len([ray.put(bytes(20 << 20)) for _ in range(10)])
        except ray.exceptions.OutOfDiskError:
            return "refused"

    on_second_node = overfill_store.options(resources={"node:198.18.0.3": 1})
    print("RESULT", json.dumps(ray.get(on_second_node.remote())))
"""


def test_a_worker_has_few_threads_on_a_node_of_many_cores(make_lab):
    lab = make_lab(nodes=1)
    cores = lab.write("cores", f"0-{CORES - 1}\n")
    for name in "online", "possible":
        lab.on("n1", f"mount --bind {cores} /sys/devices/system/cpu/{name}", check=True)
    lab.write("count.py", COUNT_THREADS)

    def threads(setting):
        job = lab.sbatch("--ray-cluster", f"{ACTIVATE}; {setting} python count.py")
        cores_seen, count = job.result()
        assert cores_seen == CORES
        return count

    few = threads("")
    assert few < 48
    assert threads("RAY_worker_num_grpc_internal_threads=64") > few + 8


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/loop-control"), reason="needs a loop device")
def test_objects_spill_to_a_large_disk_that_is_nearly_full(make_lab):
    """Only the second node has that disk. Its image is sparse, and takes little real space."""
    lab = make_lab()
    make_disk = """
        truncate -s 200G /var/tmp/image
        mkfs.ext4 -q -m 0 -O ^has_journal -N 1000 /var/tmp/image
        mount -o loop /var/tmp/image /tmp/disk
        chmod 1777 /tmp/disk
        fallocate -l 195G /tmp/disk/ballast
    """
    lab.on("n1", "mkdir -m 1777 /tmp/disk", check=True)
    lab.on("n2", f"set -e; mkdir /tmp/disk; {make_disk}", check=True)
    lab.write("spill.py", SPILL)

    def objects_held(setting):
        options = "--ray-cluster -N2 --mem=2G --ray-object-store=100M --ray-spill=/tmp/disk"
        return lab.sbatch(options, f"{ACTIVATE}; {setting} python spill.py").result()

    assert objects_held("") == 10
    assert objects_held("RAY_local_fs_capacity_threshold=0.95") == "refused"
