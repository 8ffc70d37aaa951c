"""sray stack, and the stacks that are kept with the logs."""

import re

import pytest
from lab import ACTIVATE, AGENT, until
from looking import SHAPE, go_on, start_c, start_python, view_with

FRAMES = r"(?:.*\n )+.*"  # from within a heading to within one of its frames

RANKS = """
    import ctypes, os, time, ray

    def allreduce():
        while not os.path.exists("go-on"):
            assert ctypes.CDLL(None).usleep(200000) == 0, "a look interrupted a call"

    def load_batch():
        allreduce()

    @ray.remote(num_cpus=1)
    class Rank:
        def train(self, rank):
            os.environ["RANK"] = str(rank)
            load_batch() if rank == 2 else allreduce()

    ray.init(logging_level="ERROR")
    ranks = [Rank.remote() for _ in range(4)]
    ray.get([rank.__ray_ready__.remote() for rank in ranks])
    calls = [rank.train.remote(number) for number, rank in enumerate(ranks)]
    print("under way")
    ray.get(calls)
    print("all done")
"""

HOLDS_LOCK = """
    import ctypes, os, signal, ray

    @ray.remote(max_retries=0)
    def stuck_in_c():
        ctypes.PyDLL(None).system(b"until [ -e go-on ]; do sleep 0.2; done")

    @ray.remote(max_retries=0)
    def stopped():
        os.kill(os.getpid(), signal.SIGSTOP)

    ray.init(logging_level="ERROR")
    tasks = stuck_in_c.remote(), stopped.remote()
    print("under way")
    ray.get(tasks[0])
"""

UNUSUAL = """
    import asyncio, ctypes, os, socket, struct, threading, time, ray

    @ray.remote
    class Server:
        async def handle(self):
            await asyncio.Event().wait()

    @ray.remote
    def crowded():
        for _ in range(120):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        time.sleep(3000)

    @ray.remote(max_retries=0)
    def receive(seconds):
        end, _ = socket.socketpair()
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", seconds, 0))
        ctypes.CDLL(None).recv(end.fileno(), ctypes.create_string_buffer(1), 1, 0)

    ray.init(logging_level="ERROR")
    server = Server.options(num_cpus=0).remote()
    work = [server.handle.remote(), crowded.remote(), receive.remote(0), receive.remote(3000)]
    print("under way")
    while not os.path.exists("go-on"):
        assert not ray.wait(work, timeout=0.2)[0], "a look interrupted a call"
"""


def groups_in(text):
    """From each heading to its frames."""
    parts = (part.partition("\n") for part in text.split("\n\n"))
    return [(heading, frames) for heading, _, frames in parts]


def stacks_with(lab, job, wanted, options=""):
    """A process can be caught between two sleeps, so this may look several times."""
    seen = []

    def look():
        seen.append(lab.run(f"sray stack --job {job.id} {options}").stdout)
        return re.search(wanted, seen[-1])

    try:
        until(look, wanted)
    except AssertionError as error:
        raise AssertionError(f"{error}; the last was:\n{seen[-1:]}") from None
    print(seen[-1])
    return groups_in(seen[-1])


def all_of(*patterns):
    return r"\A" + "".join(f"(?=(?s:.*){pattern})" for pattern in patterns)


def test_the_rank_that_differs_stands_out(lab):
    job = start_python(lab, RANKS)
    all_asleep = all_of(
        rf"3 processes: Rank.train on n\[1-2\], rank \[0-1\],3{FRAMES}usleep",
        rf"rank 2,{FRAMES}program.py:5",
        rf"the driver{FRAMES}program.py:21",
    )
    groups = stacks_with(lab, job, all_asleep)
    odd, usual = ((heading, frames) for heading, frames in groups if "Rank.train" in heading)
    assert re.match(r"1 process: Rank.train on n\d, rank 2, pid \d+$", odd[0])
    assert re.search(r"allreduce \(.*program.py:5\)\n +load_batch \(.*program.py:8\)", odd[1])
    assert re.search(r"(?s)usleep \(libc.*allreduce", usual[1]) and "load_batch" not in usual[1]
    assert any("the driver program.py on n1" in h and "program.py:21" in f for h, f in groups)

    of_one = stacks_with(lab, job, r"(?s)\A(?!.*Note:).*Rank.train", "--node n2")
    assert all(" on n2" in heading for heading, _ in of_one)
    wrong = lab.run(f"sray stack --job {job.id} --node n9", check=False)
    assert wrong.returncode != 0 and "the cluster has no node 'n9'" in wrong.stderr

    agents = " ".join(map(str, lab.pids("n2", AGENT)))
    lab.on("n2", f"kill -STOP {agents}", check=True)
    try:
        stacks_with(lab, job, r"(?s)Rank.train on n1.*Note: no answer came from n2")
    finally:
        lab.on("n2", f"kill -CONT {agents}", check=True)
    assert "all done" in go_on(job)


@pytest.mark.slow
def test_python_stacks_need_no_tool(lab):
    """Each host has its own mounts, so the tools vanish there alone."""
    tools = "/usr/bin/eu-stack $(command -v py-spy)"
    for node in lab.nodes:
        lab.on(
            node, f"{ACTIVATE}; for f in {tools}; do mount --bind /dev/null $f; done", check=True
        )
    try:
        job = start_python(lab, RANKS)
        groups = stacks_with(lab, job, r"3 processes: Rank.train")
    finally:
        for node in lab.nodes:
            lab.on(
                node, "umount /usr/bin/eu-stack $(findmnt -rno TARGET | grep py-spy)", check=True
            )
    assert any("rank 2" in heading and "load_batch" in frames for heading, frames in groups)
    assert "C frames need eu-stack" in groups[-1][0] and "usleep" not in str(groups)
    assert "all done" in go_on(job)


@pytest.mark.slow
def test_a_python_that_cannot_answer_still_shows_its_stack(lab):
    job = start_python(lab, HOLDS_LOCK)
    view_with(lab, job, {("task", "stuck_in_c", 1), ("task", "stopped", 1)})
    groups = dict(stacks_with(lab, job, r"(?s)(?=.*stopped \(.*program.py:9)(?=.*holds Python's)"))
    held = next(frames for heading, frames in groups.items() if "stuck_in_c" in heading)
    assert re.search(r"(?s)system \(libc.*stuck_in_c \(.*program.py:5\)", held)
    for node in lab.nodes:  # a signal that waited for it could crash it as it went on
        for pid in lab.pids(node, "^ray::stopped"):
            pending = lab.on(node, f"grep -h SigPnd /proc/{pid}/task/*/status", check=True).stdout
            assert {int(mask, 16) >> 32 for mask in pending.split()[1::2]} == {0}
    go_on(job)


@pytest.mark.slow
def test_coroutines_many_threads_and_sockets_with_a_timeout(lab):
    job = start_python(lab, UNUSUAL)
    # A thread that enters such a call in the very moment of a look cannot be spared.
    in_recv = "for p in $(pgrep -f '^ray::receive'); do cat /proc/$p/wchan; echo; done"
    until(
        lambda: sum(lab.on(node, in_recv).stdout.count("unix_stream") for node in lab.nodes) == 2,
        "both tasks to wait on their sockets",
    )
    wanted = (
        r"handle \(\S*program.py:6\)",
        r"crowded \(\S*program.py:12\)",
        r"recv \(libc",
        r"waits on a socket, [^\n]*\n +receive ",
    )
    stacks_with(lab, job, "(?s)" + "".join(f"(?=.*{pattern})" for pattern in wanted))
    go_on(job)


def test_c_workers_show_their_source_lines(lab):
    job = start_c(lab)
    all_read = all_of(
        "2 processes: integrate on",
        "1 process: ledger.add on",
        "wait_oddly",
        f"the driver{FRAMES}cluster_map",
    )
    groups = stacks_with(lab, job, all_read)
    odd = [
        heading for heading, frames in groups if re.search(r"wait_oddly \(stuck.c:\d+\)", frames)
    ]
    assert len(odd) == 1 and odd[0].startswith("1 process: integrate on n")
    assert any("the driver stuck" in h and "cluster_map" in f for h, f in groups)
    assert "all done" in go_on(job)


WAITS_IN_C = HOLDS_LOCK.replace("PyDLL", "CDLL").replace('b"until', 'b"trap : TERM; until')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "frame"),
    [(RANKS, "load_batch ("), (WAITS_IN_C, "stuck_in_c (")],
    ids=["Python", "C"],
)
def test_scancel_leaves_the_stacks_with_the_logs(lab, program, frame):
    """On a busy machine a raylet can end its workers before they have written, so it may take a
    few tries."""
    for _ in range(5):
        job = start_python(lab, program)
        stacks_with(lab, job, re.escape(frame))
        lab.run(f"scancel {job.id}")
        job.wait()
        saved = "".join(p.read_text() for p in (lab.home / f"ray-{job.id}").glob("*/stacks.txt"))
        if frame in saved:
            break
    assert frame in saved and "<module> (" in saved, job.output


def test_a_job_that_ends_well_leaves_no_stacks(lab):
    job = lab.sbatch(f"{SHAPE} --ray-logs=kept", f"{ACTIVATE}; python probe.py")
    job.succeed()
    assert list((lab.home / "kept").rglob("raylet.out"))
    assert not list((lab.home / "kept").rglob("stacks.txt"))
