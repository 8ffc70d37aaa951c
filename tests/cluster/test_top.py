"""sray top, from the login node, on a cluster with no dashboard."""

import re

import pytest
from lab import AGENT, check_clean, until
from looking import (
    NAME,
    SHAPE,
    fields_in,
    fields_in_manual,
    go_on,
    start_c,
    start_python,
    view_of,
    view_with,
    with_stand_in_for_nvml,
)
from terminal import Terminal

MIXED = f"""
    import os, time, ray

    def wait():
        while not os.path.exists("go-on"):
            time.sleep(0.2)

    @ray.remote(label_selector={{"sray/node": "n2"}}, num_cpus=1, num_gpus=1)
    class Trainer:
        def spin(self):
            ballast = b"x" * (400 << 20)
            while not os.path.exists("go-on"):
                pass

    @ray.remote
    def simulate(*inputs):
        wait()

    ray.init(logging_level="ERROR")
    trainer = Trainer.remote()
    ray.get(trainer.__ray_ready__.remote())
    kept = ray.put(b"x" * (200 << 20))
    calls = [trainer.spin.remote() for _ in range(3)]
    tasks = [simulate.remote() for _ in range(10)]
    others = [
        simulate.options(name="reduce").remote(*tasks),
        simulate.options(name="huge", num_cpus=64).remote(),
        simulate.options(name="misplaced", num_cpus=0.5, label_selector={{"rack": "7"}}).remote(),
        simulate.options(name={NAME!r}, num_cpus=0).remote(),
        ray.util.placement_group([{{"CPU": 2}}] * 2),
    ]
    print("under way")
    wait()
"""
FORKS = """
    import os, ray

    ray.init(logging_level="ERROR")
    ballast = b"x" * (300 << 20)
    wait = "until [ -e go-on ]; do sleep 0.2; done"
    for _ in range(4):
        if os.fork() == 0:
            os._exit(os.system(wait))
    os.system("echo under way; " + wait)
"""
RUNNING = {("driver", "program.py", 1), ("task", "simulate", 3), ("actor", "Trainer.spin", 1)}
WAITING = {("task", "simulate", 7), ("call", "Trainer.spin", 2), ("group", "(placement group)", 1)}


@pytest.fixture(scope="class")
def busy(module_lab):
    job = start_python(module_lab, MIXED, "-J 'my sweep' " + with_stand_in_for_nvml(module_lab))
    view_with(module_lab, job, RUNNING | {("task", NAME, 1)}, WAITING)
    yield job
    go_on(job)
    check_clean(module_lab)


class TestABusyCluster:
    def test_each_node_shows_its_use_against_its_allocation(self, busy):
        def is_measured(view):
            worker = view["nodes"][1]
            has_ballast = any(
                row["kind"] == "actor" and row["memory"] > 400 << 20 for row in view["running"]
            )
            return has_ballast and worker["cpus_used"] > 0.1 and worker["cpus_reserved"] == 2

        view = view_with(busy.lab, busy, where=is_measured)
        head, worker = view["nodes"]
        assert (view["job"], view["name"], view["state"]) == (busy.id, "my sweep", "ready")
        assert [(n["name"], n["cpus"], n["memory"]) for n in view["nodes"]] == [
            ("n1", 2, 3 << 30),
            ("n2", 2, 3 << 30),
        ]
        assert 400 << 20 < worker["memory_used"] < 2 << 30
        assert head["object_store_used"] >> 20 == 200 and worker["object_store_used"] < 1 << 20
        assert (worker["gpus_reserved"], worker["spilled"]) == (1, 0)
        assert worker["gpus"] == [
            {"percent": 80, "memory_used": 40 << 30, "memory": 80 << 30},
            {"percent": 0, "memory_used": 0, "memory": 80 << 30},
        ]
        trainer = next(row for row in view["running"] if row["kind"] == "actor")
        assert trainer["nodes"] == ["n2"] and trainer["memory"] > 400 << 20
        assert fields_in(view) == fields_in_manual("sray top --json")

    def test_what_waits_has_its_reason(self, busy):
        def is_settled(view):
            """Ray's tasks, its queues and its free CPUs are each reported on their own."""
            reasons = " ".join(row["reason"] for row in view["waiting"])
            return len(view["waiting"]) == 6 and "rack" in reasons and "is starting" not in reasons

        view = view_with(busy.lab, busy, waiting=WAITING, where=is_settled)
        reasons = {row["name"]: row["reason"] for row in view["waiting"]}
        assert reasons.pop("huge").endswith(
            "(the closest has 2 CPUs for Ray); raise --cpus-per-task"
        )
        assert reasons.pop("misplaced").startswith('cannot start: no node has the label "rack"')
        assert reasons == {
            "simulate": "waits for 1 CPU, now in use",
            "reduce": "waits for its inputs",
            "Trainer.spin": "waits for its actor",
            "(placement group)": "a placement group of 2 x (2 CPUs) waits for room, now in use",
        }

    def test_without_a_terminal_it_prints_plain_text_once(self, busy):
        def whole_text():
            text = busy.lab.run("LC_ALL=C.UTF-8 sray top").stdout
            return "unknown" not in text and "ANSWER" not in text and text

        text = until(whole_text, "an answer from everyone")
        print(text)
        assert max(map(len, text.splitlines())) <= 80
        assert re.search(r"^n2 +\[[| ]+\] +[\d.]+/2 +2 +\S+/3.0G +0M/\d+M +0M$", text, re.M), text
        assert re.search(r"GPU 0:  80% 40.0G/80.0G +GPU 1:   0% 0M/80.0G", text), text
        assert re.search(r"^simulate +task +7  waits for 1 CPU, now in use$", text, re.M), text
        assert "<b>&?[31m?\u65e5\u672c" in text and "secret" not in text

    def test_on_a_terminal_it_follows_resizing_and_gives_the_screen_back(self, busy):
        def smaller_page():
            """A node that is late with an answer moves to the top."""
            screen = terminal.screen
            return "keys scroll" in screen and "silent" not in screen and screen

        terminal = Terminal(busy.lab)
        try:
            terminal.resize(100, 40)
            terminal.type("echo before; sray top; echo status $?")
            terminal.expect("WAITING")
            assert "before" not in terminal.screen
            terminal.resize(60, 9)
            page = until(smaller_page, "a smaller page")
            assert page.startswith(f"Job {busy.id}: ready, 2 nodes")
            assert "\nn2 " not in page
            terminal.press("NPage")
            terminal.press("Down")
            terminal.expect("n2 ")
            terminal.resize(100, 40)
            terminal.press("C-z")
            terminal.expect("[1]+  Stopped")
            terminal.type("fg; echo resumed $?")
            terminal.expect("WAITING")
            terminal.press("q")
            terminal.expect("resumed 0")
            assert "before" in terminal.screen and "WAITING" not in terminal.screen
        finally:
            terminal.close()

    def test_a_frozen_node_is_marked_and_the_rest_is_shown(self, busy):
        lab = busy.lab
        agents = " ".join(map(str, lab.pids("n2", AGENT)))
        lab.on("n2", f"kill -STOP {agents}", check=True)
        try:
            until(lambda: view_of(lab, busy)["nodes"][0]["answers"], "the head's answer")
            frozen = view_of(lab, busy)["nodes"][1]
            text = lab.run(f"sray top --once --job {busy.id}").stdout
        finally:
            lab.on("n2", f"kill -CONT {agents}", check=True)
        assert (frozen["answers"], frozen["cpus_used"], frozen["memory_used"]) == (
            False,
            None,
            None,
        )
        assert frozen["gpus"][0]["percent"] is None
        assert re.search("^n2 +DOES NOT ANSWER$", text, re.M) and " silent)" in text
        view_with(lab, busy, RUNNING)

    def test_another_user_sees_nothing(self, busy):
        for command in "top --once", "stack", "report --json":
            done = busy.lab.run(f"sray {command} --job {busy.id}", user="bob", check=False)
            assert done.returncode != 0 and not done.stdout


@pytest.mark.slow
def test_a_drivers_children_are_a_part_of_it_and_share_its_memory(lab):
    job = start_python(lab, FORKS)
    view = view_with(lab, job, {("driver", "program.py", 1)})
    (driver,) = (row for row in view["running"] if row["kind"] == "driver")
    assert 300 << 20 < driver["memory"] < 600 << 20
    go_on(job)


@pytest.mark.slow
def test_a_c_program_shows_its_tasks_and_actors_by_name(lab):
    job = start_c(lab)
    view = view_with(lab, job, {("driver", "stuck", 1)})
    assert {row["name"] for row in view["running"]} - {""} == {"stuck", "integrate", "ledger.add"}
    reasons = {row["name"]: row["reason"] for row in view["waiting"]}
    assert reasons["integrate"] == "waits for a free worker"
    assert set(reasons) <= {"integrate", "ledger.add"}
    assert "all done" in go_on(job)


@pytest.mark.slow
def test_it_does_not_start_ray_and_ends_with_the_cluster(lab):
    job = lab.hold(f"{SHAPE} --gres=gpu:1", start=False)
    text = until(lambda: (t := lab.run("sray top").stdout).count("GPU 0") == 2 and t, "both nodes")
    assert "GPU 0:   ?% ?/?" in text and "Ray has not started yet" in text
    assert lab.status(job.id)["state"] == "waiting"

    terminal = Terminal(lab)
    try:
        terminal.type("sray top; echo status $?")
        terminal.expect("NODE")
        job.release().succeed()
        terminal.expect("sray: the cluster has ended")
        terminal.expect("status 0")
    finally:
        terminal.close()
