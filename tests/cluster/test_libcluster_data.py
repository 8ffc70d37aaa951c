"""libcluster's large results on real Ray: a head that runs no task, and two other nodes."""

import collections
import contextlib
import re
import subprocess

import pytest
from lab import PATIENCE, ROOT, check_clean, result_in, running_lab, until
from test_libcluster import Cluster, build

SHAPE = "--nodes=3 --cpus-per-task=1 --ray-head-cpus=0 --no-kill --ray-min-nodes=2"
WAYS = "task", "put", "argument", "python", "output", "method"
LARGE = """
    def make(_):
        with open(__file__.replace("large.py", "runs"), "a") as log:
            print("python", file=log)
        return b"x" * (8 << 20)

    def verify(_, data):
        assert data == b"x" * (8 << 20)
"""


class DataCluster(Cluster):
    def __init__(self, lab, options=""):
        super().__init__(lab, f"{SHAPE} {options}")
        for name in "graphs", "survivor":
            build(lab, ROOT / f"tests/libcluster/{name}.c")
        lab.write("large.py", LARGE)

    def graph(self, words):
        return result_in(self.run(f"./graphs {words}").stdout)

    @contextlib.contextmanager
    def running(self, command):
        """Runs it in the background, and checks afterwards that it ends well."""
        for name in "runs", "go-on", "read-them":
            (self.lab.home / name).unlink(missing_ok=True)
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        process = subprocess.Popen(self.lab.user_command(self.step(command)), text=True, **pipes)
        try:
            yield process
        finally:
            for name in "go-on", "read-them":
                (self.lab.home / name).touch()
            said = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == 0, said

    def runs(self):
        return collections.Counter((self.lab.home / "runs").read_text().split())

    def head_mib(self):
        counters = self.lab.on("n1", "grep eth0: /proc/net/dev").stdout.split(":")[1].split()
        return (int(counters[0]) + int(counters[8])) / 2**20

    def stored_mib(self):
        """As of the autoscaler's last report, which lags, and which a new cluster lacks."""
        usage = r"([\d.]+)(\w+)/\S+ object_store_memory"
        line = until(lambda: re.search(usage, self.run("ray status").stdout), "Ray's first report")
        return float(line[1]) * {"B": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}[line[2]]

    def spill_folder(self, node):
        nodes = self.lab.status(self.job.id)["nodes"]
        return next(each["spill"] for each in nodes if each["name"] == node)

    def crash(self, node):
        self.lab.crash(node)
        # Otherwise Slurm waits minutes for the node before it lets the job go.
        self.lab.on("login", f"scontrol update nodename={node} state=down reason=x", check=True)


@pytest.fixture(scope="module")
def cluster(prefix):
    with running_lab(prefix, nodes=3) as lab:
        yield DataCluster(lab, "--ray-object-store=128M")
        check_clean(lab)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "own_mib"),
    [
        ("stencil 16 2 8", 0),
        ("pure shuffle 64 8 split", 0),
        ("reduce 32 4", 4),
        ("collect 64 0.5", 32),
        ("paths n2 16", 16),
    ],
)
def test_only_what_the_driver_puts_or_reads_passes_through_the_head(cluster, words, own_mib):
    result = cluster.graph(words)
    assert own_mib <= result["network_mib"] < own_mib + 10
    assert result["driver_mib"] < 2 * own_mib + 32


def test_every_kind_of_result_stays_in_rays_store_and_only_the_job_can_read_it(cluster):
    outsider = cluster.lab.write(
        "outsider.py",
        """
        import socket, struct, sys

        read = struct.pack("=IIQ", 31, 64, 0) + bytes(64)
        for address in sys.argv[1:]:
            for greeting in b"a" * 32 + read, read:
                with socket.create_connection(address.split(":")) as client:
                    try:
                        client.sendall(greeting)
                        assert client.recv(1) == b""
                    except ConnectionError:
                        pass
        """,
    )
    before = cluster.head_mib()
    with cluster.running("./survivor n2") as driver:
        assert driver.stdout.readline() == "made\n"
        (cluster.lab.home / "go-on").touch()
        assert driver.stdout.readline() == "verified\n"
        assert cluster.head_mib() - before < 8
        until(lambda: cluster.stored_mib() >= 7 * 8, "Ray to count the results")

        listing = cluster.lab.on("n2", "ss -Hltnp | grep cluster-store").stdout.splitlines()
        (address,) = (line.split()[3] for line in listing)
        cluster.lab.run(f"python3 {outsider} {address}", user="bob")
    assert set(cluster.runs().values()) == {1}
    until(lambda: cluster.stored_mib() == 0, "the stores to be empty")


@pytest.mark.slow
def test_a_shuffle_of_twice_the_stores_size_spills_and_leaves_nothing(cluster):
    def files():
        return cluster.lab.on("n2", f"find {folder} -path '*libcluster*'").stdout

    folder = cluster.spill_folder("n2")
    with cluster.running("./graphs pure shuffle 512 32 outputs") as driver:
        until(lambda: files() or driver.poll() is not None, "it to spill")
        assert files()
    until(lambda: not files(), "the files to go")


@pytest.mark.slow
def test_a_full_disk_fails_the_task_and_says_what_to_do(cluster):
    folders = {node: cluster.spill_folder(node) for node in ("n2", "n3")}
    for node, folder in folders.items():
        cluster.lab.on(node, f"mount -t tmpfs -o size=8m,mode=777 tmpfs {folder}", check=True)
    try:
        done = cluster.lab.run(cluster.step("./graphs pure stencil 4 64 1"), check=False)
    finally:
        for node, folder in folders.items():
            cluster.lab.on(node, f"umount --lazy {folder}", check=True)
    assert done.returncode == 1
    assert re.search("store on n. is full, and so is its disk: .*No space left", done.stderr)


@pytest.mark.slow
def test_with_a_firewall_between_the_nodes_results_go_by_the_driver(cluster):
    rule = "ip saddr $(getent hosts n3 | cut -d' ' -f1) tcp flags syn reject with tcp reset"
    chain = "chain ip wall in '{ type filter hook input priority 0; }'"
    wall = f"nft add table ip wall && nft add {chain} && nft add rule ip wall in {rule}"
    cluster.lab.on("n2", wall, check=True)
    try:
        assert cluster.graph("paths n2 8")["network_mib"] > 3 * 8
        cluster.graph("pure stencil 2 0.001 2000")
    finally:
        cluster.lab.on("n2", "nft delete table ip wall", check=True)


def test_no_result_is_lost_with_its_node(make_lab):
    cluster = DataCluster(make_lab(nodes=3))
    with cluster.running("./survivor n2") as driver:
        assert driver.stdout.readline() == "made\n"
        cluster.crash("n2")
    assert cluster.runs() == {**dict.fromkeys(WAYS, 1), "pure-input": 2, "pure": 2}


@pytest.mark.slow
def test_a_draining_node_hands_its_results_over_and_leaves(make_lab):
    cluster = DataCluster(make_lab(nodes=3))
    with cluster.running("./survivor n2") as driver:
        assert driver.stdout.readline() == "made\n"
        cluster.lab.run(f"sray drain --job {cluster.job.id} n2")
        cluster.job.wait_for("left the cluster")
    assert "lost with it" not in cluster.job.output
    assert cluster.runs() == dict.fromkeys((*WAYS, "pure-input", "pure"), 1)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["crash", "drain"])
@pytest.mark.parametrize("pure", ["pure", ""])
@pytest.mark.parametrize("words", ["stencil 16 2 600", "shuffle 768 16 split", "reduce 1024 8"])
def test_a_graph_is_right_though_a_node_goes_in_the_middle_of_it(make_lab, words, pure, fault):
    cluster = DataCluster(make_lab(nodes=3))

    def has_results():
        used = "awk '/RssShmem/ { print $2 }' $(pgrep -x graphs | sed 's|.*|/proc/&/status|')"
        return any(int(kib) > 16384 for kib in cluster.lab.on("n2", used).stdout.split())

    with cluster.running(f"./graphs {pure} {words}") as driver:
        until(has_results, "results to be made there")
        if fault == "crash":
            cluster.crash("n2")
        else:
            cluster.lab.run(f"sray drain --job {cluster.job.id} n2")
        assert driver.poll() is None
