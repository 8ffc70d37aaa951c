"""What fast-start leans on in Ray. Like internals.py, none of it is documented.

The raylet starts a worker in two steps. setup_worker.py works out a shell line from the
runtime_env, and that line runs default_worker.py. Each step imports Ray, and each is forked.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import pkgutil
import shlex
import subprocess
import sys
import types
from typing import Any

import internals
from fork_imports import asking_once
from fork_placeholder import Placeholder, static_strings

CONTEXT_FLAG = "--serialized-runtime-env-context="
COMMAND_FLAGS = {
    "--python_worker_command=": "leave",
    "--dashboard_agent_command=": "stay",
    "--runtime_env_agent_command=": "stay",
}
KILLS_ORPHANS = "kill_child_processes_on_worker_exit_with_raylet_subreaper"
# Only what every worker imports in any case, by the end of its first task.
WORKERS_MODULES = (
    "argparse",
    "ray._common.pydantic_compat",
    "ray._common.usage.usage_lib",
    "ray._private.node",
    "ray._private.async_compat",
    "ray._private.runtime_env.context",
    "ray._private.runtime_env.setup_hook",
)
# Those that are installed, for Ray's serializers.
WORKERS_PACKAGES = "pydantic.v1.fields", "starlette.datastructures"


def import_workers_modules() -> None:
    for name in WORKERS_MODULES:
        importlib.import_module(name)
    for name in WORKERS_PACKAGES:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def raylet_kills_orphans(order: Any) -> bool:
    """It would take the forked workers for some. `order` is a START of core/messages.def."""
    if os.environ.get(f"RAY_{KILLS_ORPHANS}", "0").lower() in ("1", "true"):
        return True
    if order["gcs_port"]:
        return any(KILLS_ORPHANS in word for word in order["arguments"])
    state = internals.global_state(os.environ["RAY_ADDRESS"])  # for the head's --system-config
    try:
        return KILLS_ORPHANS in state.get_system_config()
    finally:
        state.disconnect()


def is_setup(argv: list[str]) -> bool:
    return argv[0].endswith("/setup_worker.py")


def is_worker(argv: list[str]) -> bool:
    """In either step."""
    return any(word.endswith("/default_worker.py") for word in argv[:4])


def gets_oom_score(argv: list[str]) -> bool:
    """Those that spill and restore objects have a type, and keep the raylet's score."""
    has_type = any(word.startswith("--worker-type=") for word in argv)
    return is_setup(argv) and is_worker(argv) and not has_type


def objection_to_setup(argv: list[str]) -> str | None:
    contexts = [word.removeprefix(CONTEXT_FLAG) for word in argv if word.startswith(CONTEXT_FLAG)]
    python = json.loads(contexts[0]).get("py_executable") if contexts else None
    return None if python in (None, sys.executable) else "their runtime_env has its own Python"


def run_worker_with(python: list[str]) -> None:
    """In setup_worker.py, which puts py_executable in the shell line as it is."""
    context = importlib.import_module("ray._private.runtime_env.context").RuntimeEnvContext
    exec_worker = context.exec_worker

    def exec_client(self: Any, *arguments: Any) -> None:
        self.py_executable = shlex.join(python)
        exec_worker(self, *arguments)

    context.exec_worker = exec_client


def narrow_agents_imports() -> None:
    """It imports every module of the dashboard, to find the few that are its own."""

    def walk_packages(*arguments: Any) -> list[pkgutil.ModuleInfo]:
        return [one for one in pkgutil.walk_packages(*arguments) if one.name.endswith("_agent")]

    utils: Any = importlib.import_module("ray.dashboard.utils")
    utils.pkgutil = types.SimpleNamespace(walk_packages=walk_packages)
    utils.get_all_modules = asking_once()(utils.get_all_modules)


def leave_extras_to_agent() -> None:
    """`ray start` imports the packages of ray[default] only to tell the dashboard's agent whether
    they work. The forked agent needs them anyway, and finds that out for itself.

    The raylet's start is the first to ask, since the dashboard's own is postponed."""
    utils: Any = importlib.import_module("ray._private.utils")
    try_extras = utils.get_dashboard_dependency_error

    def pass_once() -> None:
        utils.get_dashboard_dependency_error = try_extras

    if internals.has_dashboard():
        utils.get_dashboard_dependency_error = pass_once


def before_program(argv: list[str], python: list[str]) -> None:
    """In a forked process. `python` is the command that asks for another."""
    if is_setup(argv):
        run_worker_with(python)
    elif argv[0].endswith("/dashboard/agent.py"):
        narrow_agents_imports()
        with asking_once():
            if importlib.import_module("ray._private.utils").get_dashboard_dependency_error():
                argv.append("--minimal")


def with_clients(raylet: list[str], pythons: dict[str, list[str]]) -> list[str]:
    """The raylet's command, with those of its children changed. `pythons` has each mode's."""
    usual, changed = subprocess.list2cmdline([sys.executable]) + " ", list(raylet)
    for place, word in enumerate(raylet):
        for flag, mode in COMMAND_FLAGS.items():
            if word.startswith(flag + usual):
                rest = word.removeprefix(flag + usual)
                changed[place] = f"{flag}{subprocess.list2cmdline(pythons[mode])} {rest}"
    return changed


def is_daemon(command: Any) -> bool:
    """One of Ray's own in Python, which `ray start` runs from a file of the package."""
    package = os.path.dirname(sys.modules["ray"].__file__ or "") + "/"
    is_python = isinstance(command, list) and command[0] == sys.executable
    return is_python and any(str(word).startswith(package) for word in command[1:3])


def prepare_titles() -> None:
    """Ray finds the command line's room at its first use, by way of the untouched environment.
    Each title then clears as much of that room as the last one filled."""
    os.environ["SPT_NOENV"] = "1"  # as in a worker, or titles would run over the environment
    importlib.import_module("ray._raylet").setproctitle(" " * 65536)


class Settings:
    """Ray's C++ reads its RAY_* variables when it is loaded. It can be told to read them again,
    except for the two with which the raylet tells a worker its job and its own pid."""

    def __init__(self) -> None:
        """Before Ray is imported."""
        self.job, self.raylet = Placeholder("RAY_JOB_ID"), Placeholder("RAY_RAYLET_PID")

    def are_found(self) -> bool:
        """After that."""
        strings = static_strings("/_raylet.so")
        return all([self.job.find(strings), self.raylet.find(strings)])

    def read_again(self, raylet: int) -> None:
        importlib.import_module("ray._raylet").Config.initialize("")
        self.job.fill(os.environ.get(self.job.name, ""))
        self.raylet.fill(str(raylet))
