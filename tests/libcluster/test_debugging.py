"""Backtraces, the trace, progress and wrappers, on local workers."""

import itertools
import json
import os
import re
import signal
import subprocess
import time

import pytest
from lab import until
from local_programs import ENVIRONMENT, run


def test_a_crash_names_the_item_and_the_functions_and_none_of_ours(sweeper, tmp_path):
    done = run(sweeper, "count=1000", "crash=600", cwd=tmp_path)
    first, *frames = done.stderr.splitlines()
    assert done.stdout == "-10 999\n"
    assert "item 600: task 'point' did not finish" in first and "SIGSEGV" in first
    names = [re.fullmatch(r"  #\d (\w+)\S* \(sweeper\+0x\w+\)", line)[1] for line in frames]
    assert names == ["solve", "point"]


def test_a_crash_loses_no_buffered_output_of_the_items_before_it(sweeper, tmp_path):
    run(sweeper, "count=1000", "crash=600", "log=log", cwd=tmp_path)
    assert set(map(int, (tmp_path / "log").read_text().split())) == set(range(1000)) - {600}


def test_a_stack_that_overflows_has_a_backtrace_and_a_larger_limit_mends_it(sweeper, tmp_path):
    words = sweeper, "count=2", "stack_kib=200000"
    assert "#15 descend" in run("prlimit", "--stack=8000000:", *words, cwd=tmp_path).stderr
    assert run("prlimit", "--stack=unlimited", *words, cwd=tmp_path).stdout == "0 2\n"


def test_time_that_the_job_was_suspended_does_not_count(sweeper, tmp_path):
    timeout = 10  # it runs while the test looks for the workers
    command = [sweeper, "count=1", "hang=0", f"timeout={timeout}"]
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE) as driver:
        until((tmp_path / "calls").exists, "the item to start")
        monitors = run("pgrep", "-P", str(driver.pid)).stdout.split()
        workers = [int(pid) for pid in run("pgrep", "-P", ",".join(monitors)).stdout.split()]
        for worker in workers:
            os.kill(worker, signal.SIGSTOP)
        time.sleep(timeout + 0.5)
        for worker in workers:
            os.kill(worker, signal.SIGCONT)
        time.sleep(0.1)
        (tmp_path / "go-on").touch()
        assert driver.communicate()[0] == b"0 1\n"


def test_the_trace_has_every_item_on_its_worker(sweeper, tmp_path):
    run(sweeper, "count=3000", "crash=2999", cwd=tmp_path, CLUSTER_TRACE="t.json")
    events = json.loads((tmp_path / "t.json").read_text())
    labels = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    runs = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    assert {(labels[e["pid"], 0], labels[e["pid"], e["tid"]], e["name"]) for e in runs} == {
        (os.uname().nodename, "worker", "point")
    }
    assert sum(e["args"]["items"] for e in runs) >= 3000
    assert [e["args"]["outcome"] for e in runs].count("the worker died") == 1
    for one, other in itertools.pairwise(runs):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"] + 0.001


def test_the_trace_has_transfers(sweeper, tmp_path):
    run(sweeper, "input=" + "x" * 100000, cwd=tmp_path, CLUSTER_TRACE="t.json")
    events = [e for e in json.loads((tmp_path / "t.json").read_text()) if e["ph"] in "be"]
    assert [e["ph"] for e in events] == ["b", "e"]
    assert events[0]["args"] == {"outcome": "success", "bytes": 100000, "from": "driver"}


def test_a_trace_that_cannot_be_written_does_not_stop_the_work(sweeper, tmp_path):
    done = run(sweeper, cwd=tmp_path, CLUSTER_TRACE="/dev/full")
    assert done.stdout == "0 100\n"
    assert done.stderr == "libcluster: the trace /dev/full ends early: No space left on device\n"


def test_progress_is_lines_in_a_log_and_counts_what_the_journal_had(sweeper, tmp_path):
    said = run(sweeper, "journal=j", "fail=7", cwd=tmp_path, CLUSTER_PROGRESS="1").stderr
    assert re.search(r"libcluster: 100 of 100 done \(100%\), 1 failed, 0:00:\d\d elapsed\n", said)
    said = run(sweeper, "journal=j", cwd=tmp_path, CLUSTER_PROGRESS=" Yes\r").stderr
    assert said.endswith("elapsed, 99 from the journal\n") and "\033" not in said
    assert run(sweeper, cwd=tmp_path, CLUSTER_PROGRESS="0").stderr == ""


def test_progress_is_a_bar_on_a_terminal(sweeper, tmp_path):
    ours, theirs = os.openpty()
    environment = {**ENVIRONMENT, "CLUSTER_PROGRESS": "1"}
    command, shown = [sweeper, "count=2", "hang=1"], b""
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=theirs):
        os.close(theirs)
        while b"\r[##########          ] 1 of 2 done (50%)" not in shown:
            shown += os.read(ours, 1000)
        (tmp_path / "go-on").touch()
        while b"\n" not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    assert b"[####################] 2 of 2 done (100%)" in shown


def test_workers_run_behind_a_wrapper_that_forks(sweeper, tmp_path):
    wrapper = """sh -c 'echo "$0 $1" >>"the log"; "$@"; true' "two words" """
    assert run(sweeper, cwd=tmp_path, CLUSTER_WRAPPER=wrapper).stdout == "0 100\n"
    assert set((tmp_path / "the log").read_text().splitlines()) == {f"two words {sweeper}"}


def test_valgrind_as_the_wrapper_finds_a_task_s_fault(sweeper, tmp_path):
    done = run(sweeper, "count=3", "crash=2", cwd=tmp_path, CLUSTER_WRAPPER="valgrind -q")
    assert done.stdout == "-10 2\n"
    assert re.search(r"Invalid write of size 8\n.* solve", done.stderr)


def test_a_driver_under_valgrind_has_workers_and_no_fault(sweeper, tmp_path):
    command = "valgrind", "-q", "--error-exitcode=9", sweeper, "journal=j"
    assert run(*command, cwd=tmp_path, CLUSTER_TRACE="t.json").stdout == "0 100\n"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CLUSTER_TRACE", "no/file", "CLUSTER_TRACE: cannot write no/file: No such file"),
        ("CLUSTER_PROGRESS", "bar", "CLUSTER_PROGRESS is 'bar'; set it to 1 or 0"),
        ("CLUSTER_WRAPPER", "perf | tee", "CLUSTER_WRAPPER is not a plain command"),
        ("CLUSTER_WRAPPER", "a $(touch made)", "CLUSTER_WRAPPER is not a plain command"),
    ],
)
def test_a_bad_variable_stops_the_start(sweeper, tmp_path, name, value, message):
    assert message in run(sweeper, status=2, cwd=tmp_path, **{name: value}).stderr
    assert not list(tmp_path.iterdir())


def test_a_wrapper_that_does_not_exist_is_named(sweeper, tmp_path):
    done = run(sweeper, cwd=tmp_path, CLUSTER_WRAPPER="valgrnd -q")
    assert "CLUSTER_WRAPPER: valgrnd: cannot start a process: No such file" in done.stderr
