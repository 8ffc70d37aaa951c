"""Drains this node, and warns its drivers of a requeue."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import internals
import internals_nodes
from internals_nodes import is_working, owns_anything
from messages import send
from raylet_memory import is_raylet

SIGTERM_LIBRARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sigterm.so")
LOOK_EVERY_SECONDS = 0.2
TRY_EVERY_SECONDS = 1
# A driver's parents are held up to one of these, which are no part of the user's script.
BEYOND_THE_SCRIPT = ("sray", "slurmstepd", "raylet", "ray::")
# A raylet that drains exits when it is idle, and counts neither drivers nor what its workers own.
# It does count an object in its store.
HOLD_AN_OBJECT = f"""
import ray, sys, time
ray.init(namespace="{internals_nodes.INTERNAL_NAMESPACE}sray", log_to_driver=False)
held = ray.put(None)
time.sleep(0.5)  # the raylet looks at its store ten times a second
print("held", flush=True)
sys.stdin.read()
"""

holders: list[subprocess.Popen[bytes]] = []
one_at_a_time = threading.Lock()


def preload_variables() -> dict[str, str]:
    """Those that give a Python lib/sigterm, if Ray's processes are to have it."""
    if not os.path.exists(SIGTERM_LIBRARY):
        return {}
    libraries = [os.environ.get("LD_PRELOAD"), os.path.realpath(SIGTERM_LIBRARY)]
    job = os.environ.get("SLURM_JOB_ID", "")
    return {"LD_PRELOAD": ":".join(filter(None, libraries)), "SRAY_SIGTERM_JOB": job}


def before_start() -> None:
    """Has this process and all that it starts outlive Slurm's SIGTERM; see lib/sigterm. It goes in
    at each launch, since Ray drops its own jemalloc if it finds LD_PRELOAD set."""
    if not os.path.exists(SIGTERM_LIBRARY):
        return
    library, launch = os.path.realpath(SIGTERM_LIBRARY), subprocess.Popen.__init__

    def launch_with_library(process: Any, args: Any, *rest: Any, **keywords: Any) -> None:
        env = keywords["env"] = dict(keywords.get("env") or os.environ)
        env["LD_PRELOAD"] = ":".join(filter(None, [env.get("LD_PRELOAD"), library]))
        # The raylet would keep jemalloc from its children by unsetting all of LD_PRELOAD.
        if is_raylet(args) and env.get("RAY_LD_PRELOAD_ON_WORKERS") == "0":
            del env["RAY_LD_PRELOAD_ON_WORKERS"]
            env["SRAY_CHILDRENS_PRELOAD"] = library
        launch(process, args, *rest, **keywords)

    os.environ["SRAY_SIGTERM_JOB"] = os.environ.get("SLURM_JOB_ID", "")
    try:
        ctypes.CDLL(library)
    except OSError as error:
        os.unlink(SIGTERM_LIBRARY)  # which tells the agent
        send("warning", text=f"Ray will not get a preemption's grace time: {error}")
        return
    subprocess.Popen.__init__ = launch_with_library  # type: ignore[method-assign, assignment]


def status_of(pid: int) -> dict[str, str]:
    """Empty if it has ended."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", errors="replace") as file:
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
        return {} if status["State"].startswith("Z") else status
    return {}


def handles_warning(pid: int) -> bool:
    return bool(int(status_of(pid).get("SigCgt", "0"), 16) >> signal.SIGUSR1 - 1 & 1)


def script_around(driver: int) -> list[int]:
    """None for a driver that no job started, such as one in an ssh session."""
    parents: list[int] = []
    while status := status_of(pid := int(status_of([driver, *parents][-1]).get("PPid", "0"))):
        if status["Name"].startswith(BEYOND_THE_SCRIPT):
            return parents
        parents.append(pid)
    return []


def signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):  # it has ended
            os.kill(pid, number)


def warn_drivers(drivers: list[int]) -> None:
    """Tune returns as if it had finished, so the script is stopped before its next line."""
    warned = list(filter(handles_warning, drivers))
    parents = [pid for driver in warned for pid in script_around(driver) if pid not in warned]
    signal_all(parents, signal.SIGSTOP)
    send("drivers", running=len(warned))
    signal_all(warned, signal.SIGUSR1)
    while any(map(status_of, warned)):
        time.sleep(LOOK_EVERY_SECONDS)
    if warned:
        send("drivers", running=0)


def keep_raylet_busy() -> None:
    if holders:
        return
    command = [sys.executable, "-c", HOLD_AN_OBJECT]
    holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/")
    if b"held\n" not in (holder.stdout or ()):
        raise OSError("the process that keeps the raylet from exiting has ended")
    holders.append(holder)


class OwnNode:
    def __init__(self, order: Any) -> None:
        self.gcs = internals.gcs_client(os.environ["RAY_ADDRESS"])
        labels = {"sray/job": str(order["job"]), "sray/node": order["node"]}
        self.info = internals_nodes.live_node_with(self.gcs, labels)

    def drivers(self) -> list[int]:
        return [pid for node, pid in internals_nodes.drivers(self.gcs) if node == self.info.node_id]

    def is_needed(self, *signs: Callable[[Any], bool]) -> bool:
        """By a driver, or by a worker that shows one of the signs."""
        workers = internals_nodes.workers_on(self.info)
        return any(sign(worker) for worker in workers for sign in signs) or bool(self.drivers())

    def drain_if_idle(self) -> bool:
        if self.is_needed(owns_anything):
            return False
        return internals_nodes.drain(self.gcs, self.info.node_id, True, 0)

    def drain(self, deadline: float, keeps_raylet: bool) -> None:
        keeps_raylet |= self.info.is_head_node
        with one_at_a_time:
            if keeps_raylet or self.is_needed(owns_anything):
                keep_raylet_busy()
            is_ahead = deadline > time.time() + TRY_EVERY_SECONDS  # or the GCS refuses it
            internals_nodes.drain(self.gcs, self.info.node_id, False, deadline * is_ahead)
            if not holders and self.is_needed(is_working):  # a task may yet make something
                keep_raylet_busy()
        while holders and not keeps_raylet:
            if not self.is_needed(owns_anything, is_working):
                signal_all([holder.pid for holder in holders], signal.SIGKILL)
                holders.clear()
            time.sleep(TRY_EVERY_SECONDS)


def drain(order: Any) -> None:
    """The raylet's exit is the answer, which launch.py reports as it would any other."""
    deadline = time.time() + order["left_ms"] / 1000 if order["left_ms"] else 0
    must_warn = order["signals_drivers"]
    while True:
        try:
            node = OwnNode(order)
            if must_warn:
                threading.Thread(target=warn_drivers, args=(node.drivers(),), daemon=True).start()
                must_warn = False
            if not order["only_if_idle"]:
                node.drain(deadline, order["keeps_raylet"])
            elif not node.drain_if_idle():
                send("drain-refused")
            return
        except (ImportError, AttributeError, TypeError) as error:
            send("warning", text=f"this Ray does not let sray drain a node ({error})")
            return
        except Exception as error:  # the GCS is busy; its death is reported elsewhere
            print(f"cannot drain: {error!r}", flush=True)
            if order["only_if_idle"]:
                send("drain-refused")
                return
            time.sleep(TRY_EVERY_SECONDS)
