"""Runs `ray start` for a node's agent, in the user's Python, and stays as the daemons' parent.

It imports Ray before it is told to start, so all nodes pay for that side by side. It takes the
messages of core/messages.def on stdin and answers on stdout, among whatever Ray prints. It must
parse in any Python 3, to be able to say that one has no Ray.
"""

import contextlib
import gc
import glob
import os
import platform
import re
import signal
import socket
import sys
import threading
import time
import urllib.parse
from typing import Any

import raylet_memory
from enter import restore_hook
from messages import decode, fail, send
from port_guard import PortTakenError, guard_ports

ESSENTIAL_DAEMONS = ("raylet", "gcs_server")
PLENTY_OF_CPUS = 4
HEAD_START_SECONDS = 2
REDIS_SECONDS = 5
HERE = os.path.dirname(os.path.abspath(__file__))
STARTS_FAST = sys.argv[1:2] == ["--fast-start"] and sys.hexversion >= 0x3090000

dashboard_is_up = threading.Event()
starting_servers = threading.Lock()  # they change the environment, which a raylet must not inherit


def last_errors_of(daemon: str) -> str:
    """Its log's last fatal or error lines, each after a newline and indented."""
    logs = glob.glob(os.path.join(HERE, "..", "ray", "session_latest", "logs", daemon + "*.out"))
    try:
        with open(max(logs, key=os.path.getmtime), errors="replace") as file:
            errors = [line.rstrip() for line in file if re.match(r"\[[^]]* [CE] ", line)]
    except (OSError, ValueError):
        return ""
    return "".join("\n    " + re.sub(r"An unexpected.*?fix it. ", "", e) for e in errors[-3:])


def watch_daemons(started: threading.Event, recovers: bool) -> None:
    """Without this, `ray start` waits 30 s for a raylet that has died, and does not say why."""
    while True:
        with contextlib.suppress(OSError):
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
            assert ended is not None
            with open(f"/proc/{ended.si_pid}/comm") as file:
                name = file.read().strip()
            if name in ESSENTIAL_DAEMONS:
                exited = ended.si_code == os.CLD_EXITED
                status = ended.si_status << 8 if exited else ended.si_status
                errors = last_errors_of(name)
                if recovers and started.is_set():
                    os.waitpid(ended.si_pid, 0)
                    send("daemon-died", name=name, status=status, text=errors)
                    continue
                is_slow = "Timed out waiting" in errors
                fail(name, died=True, status=status, errors=errors, slow=is_slow)
            if started.is_set():  # until then, Ray reaps its own
                os.waitpid(ended.si_pid, 0)
                continue
        time.sleep(0.1)


def start_postponed() -> "set[str]":
    """Returns the names of those that failed."""
    import internals

    failed, tmpdir = set(), os.environ.get("TMPDIR")
    os.environ["TMPDIR"] = os.path.dirname(HERE)  # the dashboard leaves files there
    for name, start_daemon in internals.postponed.items():
        try:
            start_daemon()
        except Exception as error:
            failed.add(name)
            send("warning", text=f"{name} did not start: {error}")
    if tmpdir is None:  # as before, for the tasks of a raylet that is started again
        del os.environ["TMPDIR"]
    else:
        os.environ["TMPDIR"] = tmpdir
    return failed


def start_services(order: Any) -> None:
    """Starts the head's daemons that no task needs. On few CPUs, the first tasks go first."""
    import activity
    import internals
    import watching

    with contextlib.suppress(Exception):  # now, since connecting to a frozen GCS has no time limit
        activity.gcs()
    threading.Thread(target=watching.watch, daemon=True).start()
    if not internals.is_minimal():
        ports = order["client_port"], order["dashboard_port"]
        threading.Thread(target=guard_ports, args=ports, daemon=True).start()
    if not order["at_once"] and len(os.sched_getaffinity(0)) < PLENTY_OF_CPUS:
        time.sleep(HEAD_START_SECONDS)
    with starting_servers:
        failed = start_postponed()
    if internals.DASHBOARD not in failed:
        dashboard_is_up.set()
    else:
        with contextlib.suppress(Exception):  # then its clients wait until start-timeout
            internals.withdraw_dashboard(activity.gcs())
    internals.await_fresh_report(os.environ["RAY_ADDRESS"], 120 if order["slow"] else 15)
    send("services-started", dashboard=dashboard_is_up.is_set())


def drop_absent_redis() -> None:
    """Left from a template, it would make the GCS wait for a Redis and then die."""
    given = os.environ.get("RAY_REDIS_ADDRESS")
    if given is None:
        return
    try:
        first = urllib.parse.urlsplit("//" + given.split(",")[0].rpartition("://")[2])
        socket.create_connection((first.hostname or "", first.port or 0), REDIS_SECONDS).close()
    except (OSError, ValueError):
        del os.environ["RAY_REDIS_ADDRESS"]
        send("warning", text=f"nothing answers at RAY_REDIS_ADDRESS={given}, so it is ignored")


def start(order: Any, fast: Any) -> Any:
    """Returns what restarts the daemons, on a head that recovers."""
    import draining
    import internals
    import internals_recovery
    import internals_speed
    import scaling
    from recovery import Recovery

    if order["gcs_port"]:
        drop_absent_redis()
    internals.let_spill_fill_disk(order["arguments"])
    if fast:
        fast.before_start(order)
    raylet_memory.preload_into_raylet()
    draining.before_start()
    started, recovery = threading.Event(), None
    recovers = order["recovers"] and order["gcs_port"] != 0
    threading.Thread(target=watch_daemons, args=(started, recovers), daemon=True).start()
    try:
        if order["recovers"]:
            internals_recovery.wait_long_for_gcs()
        if recovers:
            recovery = Recovery(order["gcs_port"], starting_servers)
        internals_speed.adjust_start(order, lambda session: send("gcs-up", session=session))
        internals.adjust_start(order)
        internals.run_command(order["arguments"])
        internals.finish_start()
        if recovery:
            recovery.on_start()
    except internals.GuardError as error:
        fail(str(error), errors="")
    except PortTakenError as error:
        fail(str(error), exposed=True)
    except SystemExit:
        fail("`ray start` failed")
    except Exception as error:
        describe = getattr(error, "format_message", error.__str__)
        print(f"{type(error).__name__}: {describe()}")
        fail("`ray start` failed")
    started.set()
    gc.enable()
    if raylet_memory.has_failed():
        text = "Ray watches the node's memory and not the job's: its raylet did not load meminfo.so"
        send("warning", text=f"{text}; ask your admin for a tmpdir= that is not noexec")
    scaling.on_start(order)
    sys.stdout.flush()
    send("started")
    return recovery


def report_activity(order: Any) -> None:
    import activity

    dashboard = order.get("dashboard") if dashboard_is_up.is_set() else None
    send("activity", serial=order["serial"], **activity.look(dashboard, order["about_work"]))


def suit_gpu_mask_to_ray() -> None:
    """Or each task would see all the node's cards, and take the first."""
    import internals

    cuda, hip, intel = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"
    if hip in os.environ and internals.gpu_mask_of_tasks() == cuda:
        os.environ[cuda] = os.environ.pop(hip)  # HIP obeys that one, in the absence of its own
    elif intel in os.environ and internals.gpu_mask_of_tasks() == cuda:
        send("warning", text="Ray does not know these GPUs, so each task sees all; install dpctl")


def start_fast(own_files: "list[Any]") -> Any:
    import fast_start

    return fast_start.FastStart(own_files)


def prepare(orders: Any) -> "tuple[Any, Any]":
    """Returns the server that tells workers their driver's settings, and the FastStart if any."""
    import internals
    import internals_recovery
    import internals_speed
    import worker_settings

    restore_hook()
    environment = [f"{name}={value}" for name, value in os.environ.items()]
    internals.set_defaults()
    settings_server = worker_settings.Server(send, decode)
    try:
        fast = start_fast([orders, settings_server.listener]) if STARTS_FAST else None
        import ray
    except ImportError as error:
        if error.name != "ray":
            raise
        fail(
            f"{sys.executable} has no Ray; run `pip install 'ray[default]'` there, or name "
            "an environment that has it with --ray-python=PATH"
        )
    internals.limit_workers_threads(ray.__version__)
    internals_speed.after_import()
    internals.load_command()
    suit_gpu_mask_to_ray()
    send(
        "prepared",
        ray=ray.__version__,
        python=platform.python_version(),
        executable=sys.executable,
        has_dashboard=internals.has_dashboard(),
        can_recover=internals_recovery.can_recover(),
        postpones=internals.can_postpone(),
        env=environment,
    )
    settings_server.start()
    return settings_server, fast


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # ray.cancel needs it, in workers
    gc.disable()  # until Ray has started: imports make many objects, and little garbage
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    settings_server, fast = prepare(orders)
    import draining
    import scaling
    import watching

    in_a_thread = {
        "start-services": start_services,
        "ask": report_activity,
        "ask-load": scaling.report_load,
        "ask-work": watching.report_work,
        "drain-node": draining.drain,
    }
    recovery = None
    for line in orders:
        order = decode(line)
        if order["type"] == "start":
            recovery = start(order, fast)
        elif order["type"] == "restart-daemon" and recovery:
            recovery.order(order["name"])
        elif order["type"] == "driver-settings":
            settings_server.answers.put(order)
        else:
            threading.Thread(target=in_a_thread[order["type"]], args=(order,), daemon=True).start()
    fail("its standard input was closed; a launcher must keep that open")


if __name__ == "__main__" and STARTS_FAST:
    import fast_start
    from fork_server import Program

    fast_start.restart_with_room()
    try:
        main()
    except Program as forked:
        program = forked
    program.run()  # out here, where no exception is being handled
elif __name__ == "__main__":
    main()
