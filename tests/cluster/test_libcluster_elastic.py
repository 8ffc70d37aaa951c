"""libcluster on a cluster that grows, shrinks and drains nodes."""

import collections

import pytest
from elastic import SMALL, await_no_pool_jobs, pool_jobs
from lab import ACTIVATE, ROOT, until
from test_libcluster import build

ERESOURCES = "-12: "


class Program:
    """steered.c, as the command of a job that has a folder of its own."""

    def __init__(self, lab, options, before="", first=()):
        """`first` are commands that it finds as soon as it has started."""
        self.lab = lab
        self.job = lab.sbatch(
            f"{SMALL} {options}",
            f"""
            {ACTIVATE}; {before}
            until cd "steered-$SLURM_JOB_ID" 2>/dev/null; do sleep 0.1; done
            ../steered""",
        )
        self.folder = lab.write("draft/commands", "").parent
        self.folder.chmod(0o777)
        self.told = 0
        self.tell(*first)
        self.folder = self.folder.rename(lab.home / f"steered-{self.job.id}")

    def tell(self, *commands):
        with (self.folder / "commands").open("a") as file:
            file.write("".join(f"{command}\n" for command in commands))
        self.told += len(commands)

    def wait_until(self, condition, what):
        until(lambda: condition() or self.job.ended(), what)
        assert condition(), self.job.output

    def answers(self):
        """Those to all of its commands, once it has given them."""

        def given():
            lines = self.job.output.split("\n")[:-1]
            return [line[len("ANSWER") :].strip() for line in lines if line.startswith("ANSWER")]

        self.wait_until(lambda: len(given()) == self.told, "its answers")
        return given()

    def ask(self, command):
        self.tell(command)
        return self.answers()[-1]

    def do(self, *commands):
        self.tell(*commands)
        assert self.answers()[-len(commands) :] == [""] * len(commands)

    def runs(self):
        """The task's number and the node's name, for each run so far."""
        path = self.folder / "runs"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [(int(number), node) for number, node in map(str.split, lines)]

    def await_runs(self, count):
        """Returns the nodes of all runs."""
        self.wait_until(lambda: len(self.runs()) >= count, f"{count} tasks to start")
        return [node for _, node in self.runs()]

    def await_nodes(self, count):
        until(lambda: len(self.ask("nodes").split()) == count, f"it to list {count} nodes")
        return self.ask("nodes").split()

    def await_departures(self, count):
        self.wait_until(
            lambda: self.job.output.count("left the cluster") >= count, "nodes to leave"
        )

    def open(self, node=None):
        """Lets the tasks named hold return, on one node or on all."""
        (self.folder / (f"open-{node}" if node else "open")).touch()

    def close(self):
        (self.folder / "open").unlink()

    def end(self, tasks):
        """Checks that it ends well, and that each task ran once."""
        self.tell("end")
        assert "warning" not in self.job.succeed()
        counts = collections.Counter(number for number, _ in self.runs())
        assert (len(counts), set(counts.values())) == (tasks, {1})
        await_no_pool_jobs(self.job)


@pytest.fixture(scope="module", autouse=True)
def steered(module_lab):
    build(module_lab, ROOT / "tests/libcluster/steered.c")


@pytest.mark.slow
def test_a_queue_adds_nodes_which_leave_when_idle_and_take_no_data_along(lab):
    program = Program(lab, "--ray-max-nodes=3 --ray-shrink-after=3s")
    head = program.ask("nodes")
    program.do("put 7", "submit 8 hold")
    added = set(program.await_runs(3)) - {head}
    assert len(added) == 2 and set(program.await_nodes(3)) == {head, *added}

    # The driver's own node stays busy, so the object is read and the result made on another.
    program.tell("step")
    for node in added:
        program.open(node)
    assert program.answers()[-1] == "7 8 8"
    assert program.runs()[-1][1] in added
    program.open()
    program.do("wait")
    program.await_departures(2)
    assert program.await_nodes(1) == [head]
    assert program.ask("step") == "7 8 8"

    program.close()
    program.tell("map 40 hold")
    assert len(set(program.await_runs(13)[10:])) == 3
    program.open()
    assert program.answers()[-1] == ""
    program.end(tasks=50)
    assert len(pool_jobs(program.job)) == 4


@pytest.mark.slow
def test_work_waits_for_a_node_that_a_pool_can_add_and_fails_if_none_can(lab):
    program = Program(
        lab,
        "",
        before="sray scale --name gpu --max 1 --idle 2s -- -c1 --mem=1G --gres gpu:1",
        first=["needs 2 GPU", "submit 1 nap", "map 5 nap", "create", "python 0 math:sqrt"],
    )
    for answer in program.answers()[1:]:
        assert answer.startswith(ERESOURCES) and "2 GPU, but the largest node has 1" in answer
    head = program.ask("nodes")
    assert pool_jobs(program.job) == {}

    program.do("needs 1 GPU", "submit 3 nap", "wait")
    assert head not in program.await_runs(3)
    program.await_departures(1)
    program.await_nodes(1)
    program.do("python 0 math:sqrt")
    assert program.ask("result") == "3.0"
    assert len(pool_jobs(program.job)) == 2

    # The work that waits for a pool fails when the pool is closed.
    program.do("submit 2 hold")
    program.await_runs(4)
    program.do("python 0 math:sqrt")
    lab.run(f"sray scale --job {program.job.id} --name gpu --max 0")
    program.await_nodes(1)
    program.open()
    assert program.ask("result").startswith(ERESOURCES)
    assert program.ask("wait").startswith(ERESOURCES)
    program.end(tasks=4)


def test_a_draining_node_finishes_its_task_and_gets_no_other(lab):
    program = Program(lab, "")
    head = program.ask("nodes")
    joined = lab.sbatch(f"--ray-join={program.job.id} -c2 --mem=1G -x {head}", "sleep 3000")
    (leaving,) = set(program.await_nodes(2)) - {head}
    program.do("submit 3 hold")
    assert sorted(program.await_runs(3)) == [head, leaving, leaving]
    program.open(head)

    lab.run(f"sray drain --job {program.job.id} {leaving}")
    assert program.await_nodes(1) == [head]
    program.do(f"pin 0 {leaving}")
    assert program.ask("submit 1 nap").startswith(f"{ERESOURCES}{leaving} is leaving the cluster")

    # The tasks on that node do not hold up the others.
    program.do("pin", "submit 200 nap")
    program.await_runs(203)
    (program.folder / f"open-{head}").unlink()
    program.do("submit 3 hold")
    program.await_runs(204)
    assert "left the cluster" not in program.job.output
    program.open(leaving)
    program.await_departures(1)
    program.open()
    program.do("wait")
    assert set(program.await_runs(206)[3:]) == {head}
    program.end(tasks=206)
    joined.wait()


@pytest.mark.slow
def test_an_actor_keeps_its_node_and_restarts_elsewhere_when_that_is_taken(lab):
    program = Program(lab, "--ray-head-cpus=0 --ray-max-nodes=3 --ray-shrink-after=2s")
    program.do("create 1")
    node = program.ask("call")
    (job,) = pool_jobs(program.job)

    # A node leaves that was at work later than the actor was.
    program.do("submit 1 nap", "wait")
    program.await_departures(1)
    assert node in program.await_nodes(2) and program.ask("call") == node

    lab.run(f"sray drain --job {program.job.id} {job}")
    assert node not in program.await_nodes(1)
    assert program.ask("call") == node
    lab.run(f"scancel --full --signal=KILL {job}")
    until(lambda: program.ask("call") in program.ask("nodes").split(), "the actor to move")
    program.do("destroy")
    program.end(tasks=1)
