"""The variables that the hook reads and mends. ray/variables.c sets the SRAY_* ones."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import sys

started_with: dict[bytes, bytes] = {}  # the process's first environment, and the hook's changes
said: set[str] = set()
vllm_port_lock: list[int] = []  # its descriptor, once this process has tried for the default


def say(text: str) -> None:
    """One line, once. It bypasses `logging`, which programs silence."""
    if text not in said:
        said.add(text)
        line = "".join(letter if letter.isprintable() else "?" for letter in text)
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it may have no stderr
            sys.stderr.write(f"sray: {line}\n")
            sys.stderr.flush()


def assign(name: str, value: str | None) -> None:
    """Sets or unsets a variable, in a way that does not count as the program's doing."""
    if value is None:
        os.environ.pop(name, None)
        started_with.pop(os.fsencode(name), None)
    else:
        os.environ[name] = value
        started_with[os.fsencode(name)] = os.fsencode(value)


def changed_by_program() -> list[bytes]:
    names = {*started_with, *os.environb}
    return sorted(name for name in names if started_with.get(name) != os.environb.get(name))


def is_in_cluster() -> bool:
    """Where the site has no plugin, a job that this one submits inherits its variables."""
    own_job = os.environ.get("SRAY_OWN_JOB", "0")
    is_inherited = own_job not in ("0", os.environ.get("SLURM_JOB_ID", own_job))
    return "SRAY_FOLDER" in os.environ and not is_inherited


def is_on_node() -> bool:
    """Only the cluster's nodes have its folder."""
    return os.path.isdir(os.environ["SRAY_FOLDER"])


def cluster_hosts() -> list[str]:
    return os.environ["SRAY_HOSTS"].split(",")


def of_this_node() -> set[str]:
    """The names of sray's defaults that are right on this node alone."""
    names = {entry.partition(":")[0] for entry in os.environ.get("SRAY_ADDED_HERE", "").split(",")}
    return names | ({"VLLM_PORT"} if has_default_vllm_port() else set())


def bypass_proxy() -> None:
    """sray has done this for the command, but scripts and programs set these variables anew."""
    for name in [name for name in ("no_proxy", "NO_PROXY") if name in os.environ] or ["NO_PROXY"]:
        given = os.environ.get(name, "")
        hosts = ",".join(dict.fromkeys(filter(None, [*given.split(","), *cluster_hosts()])))
        if given == "*":
            continue
        if os.fsencode(name) in changed_by_program():
            os.environ[name] = hosts
        else:
            assign(name, hosts)


def add_hip_mask() -> None:
    """On AMD cards Ray refuses ROCr's mask without HIP's, which counts within ROCr's.

    Ray's workers get their masks from Ray."""
    rocr, cuda = os.environ.get("ROCR_VISIBLE_DEVICES"), os.environ.get("CUDA_VISIBLE_DEVICES")
    if rocr is None or {"HIP_VISIBLE_DEVICES", "RAY_RAYLET_PID"} & set(os.environ):
        return
    if cuda is None or os.path.exists("/dev/kfd"):  # Slurm may set every vendor's mask
        count = len([card for card in rocr.split(",") if card and card != "NoDevFiles"])
        within_rocr = ",".join(map(str, range(count)))
        mask = within_rocr if cuda in (None, rocr) else cuda
        assign("HIP_VISIBLE_DEVICES", mask)
        assign("CUDA_VISIBLE_DEVICES", cuda and mask)  # some releases insist that they agree


def has_default_vllm_port() -> bool:
    return os.environ.get("VLLM_PORT", "") == os.environ.get("SRAY_VLLM_PORT")


def move_vllm_port() -> None:
    if has_default_vllm_port():
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("", 0))
            for name in "VLLM_PORT", "SRAY_VLLM_PORT":
                assign(name, str(probe.getsockname()[1]))


def claim_vllm_port() -> None:
    """vLLM tests VLLM_PORT long before it listens there, so two engines both find it free.

    One process on each node keeps sray's default, and the others get a port from the kernel."""
    if vllm_port_lock or not has_default_vllm_port() or not is_on_node():
        return
    path = os.path.join(os.environ["SRAY_FOLDER"], "vllm-port")
    try:
        vllm_port_lock.append(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        os.register_at_fork(after_in_child=move_vllm_port)
        fcntl.lockf(vllm_port_lock[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        move_vllm_port()
