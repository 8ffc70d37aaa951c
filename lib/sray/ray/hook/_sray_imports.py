"""What the hook does when a program imports Ray, vLLM or JAX."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import _sray_variables as variables

# These subcommands set up a Ray of their own, so their addresses are not for the job's cluster.
OTHER_RAYS = {"start", "stop", "symmetric-run", "up", "down"}


def guarded(step: Callable[..., Any], *arguments: Any) -> Any:
    """A fault of the hook must not stop a program that would run without it."""
    try:
        return step(*arguments)
    except Exception as error:
        variables.say(f"warning: the client hook failed: {error!r}")
        return None


def before_ray() -> None:
    variables.bypass_proxy()
    variables.add_hip_mask()
    if "RAY_RAYLET_PID" not in os.environ:  # few of Ray's workers run an engine
        variables.claim_vllm_port()
    if os.path.basename(sys.argv[0]) == "ray" and not OTHER_RAYS & set(sys.argv[1:3]):
        importlib.import_module("_sray_address").redirect_command()


def offer_stacks(function: str) -> None:
    """`function` is one of _sray_stacks. Without it, py-spy may still read them."""
    with contextlib.suppress(OSError, RuntimeError):  # no folder here, or no more threads
        getattr(importlib.import_module("_sray_stacks"), function)()


def after_ray_utils(module: Any) -> None:
    """Each driver and worker installs Ray's handler of SIGTERM through this."""
    if rays_own := getattr(module, "set_sigterm_handler", None):

        @functools.wraps(rays_own)
        def install(*arguments: Any, **keywords: Any) -> None:
            rays_own(*arguments, **keywords)
            guarded(offer_stacks, "dump_at_sigterm")

        module.set_sigterm_handler = install


def after_ray(ray: Any) -> None:
    """Ray's implicit start and other people's libraries go through this function too."""
    rays_init = ray.init

    @functools.wraps(rays_init)
    def init(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > 1 or ray.is_initialized():
            return rays_init(*arguments, **keywords)
        call = importlib.import_module("_sray_init").Call(ray, arguments, keywords)
        guarded(call.adapt)
        with call:
            context = rays_init(*call.arguments, **call.keywords)
        guarded(call.finish)
        guarded(offer_stacks, "start")
        return context

    ray.init = sys.modules[rays_init.__module__].init = init  # type: ignore[attr-defined]


def mend_first_argument(module: Any, function: str, mender: str) -> None:
    """The argument is an address, and `mender` is a function of _sray_address."""
    rays_own = getattr(module, function)

    @functools.wraps(rays_own)
    def call(address: str | None = None, *arguments: Any, **keywords: Any) -> Any:
        mend = getattr(importlib.import_module("_sray_address"), mender)
        return rays_own(guarded(mend, address) or address, *arguments, **keywords)

    setattr(module, function, call)


def await_dashboard(module: Any) -> None:
    """A Python program gets in before the dashboard is up, and Ray looks for that for only 40 s."""
    rays_own = module.ray_address_to_api_server_url

    @functools.wraps(rays_own)
    def look_up(address: str | None) -> Any:
        is_jobs = address in (None, "auto", os.environ.get("SRAY_ADDRESS"))
        patience = float(os.environ.get("RAY_gcs_rpc_server_connect_timeout_s", 0))  # noqa: SIM112
        deadline = time.monotonic() + patience
        while True:
            try:
                return rays_own(address)
            except ConnectionError as error:
                if not is_jobs or "'dashboard'" not in str(error) or time.monotonic() > deadline:
                    raise

    module.ray_address_to_api_server_url = look_up


def after_dashboard_utils(module: Any) -> None:
    mend_first_argument(module, "get_address_for_submission_client", "redirect_ray_address")
    await_dashboard(module)


def after_dashboard_sdk(module: Any) -> None:
    mend_first_argument(module, "parse_cluster_info", "redirect_dashboard_url")


def after_vllm_variables(module: Any) -> None:
    """vLLM copies its driver's variables to its workers, except for these."""
    module.RAY_NON_CARRY_OVER_ENV_VARS |= variables.of_this_node()


def after_jax_slurm(module: Any) -> None:
    """Older releases take SLURM_JOB_ID to mean that srun started this process as a rank."""
    if "SLURM_STEP_NODELIST" not in os.environ:
        module.SlurmCluster.is_env_present = staticmethod(lambda: False)


def after_file_locks(module: Any) -> None:
    """A driver would keep its locks in /tmp, in a folder that only the node's first user can write.

    The workers have theirs in the cluster's folder."""
    if "RAY_TMPDIR" not in os.environ and variables.is_on_node():
        module.RAY_LOCKFILE_DIR = os.path.join(os.environ["SRAY_FOLDER"], module.RAY_LOCKFILE_DIR)


def after_worker(module: Any) -> None:
    importlib.import_module("_sray_internals").keep_drivers_subscribed(module)


def after_pubsub(module: Any) -> None:
    importlib.import_module("_sray_internals").keep_dashboard_subscribed(module)


BEFORE = {"ray": before_ray, "vllm": variables.claim_vllm_port}
AFTER = {
    "ray": after_ray,
    "ray.air._internal.filelock": after_file_locks,
    "ray.dashboard.utils": after_dashboard_utils,
    "ray.dashboard.modules.dashboard_sdk": after_dashboard_sdk,
    "ray._private.utils": after_ray_utils,
    "ray._private.worker": after_worker,
    "ray._private.gcs_pubsub": after_pubsub,
    "vllm.ray.ray_env": after_vllm_variables,
    "jax._src.clusters.slurm_cluster": after_jax_slurm,
}


class Loader:
    """Stands in for a module's own loader until the module has run."""

    def __init__(self, own: Any) -> None:
        self.own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self.own
        if name in BEFORE:
            guarded(BEFORE[name])
        self.own.exec_module(module)
        is_users_own = name == "ray" and "ray._raylet" not in sys.modules  # a ray.py, say
        if name in AFTER and not is_users_own:
            guarded(AFTER[name], module)


def first_environment() -> dict[bytes, bytes]:
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def find_spec(ours: Any, name: str, path: Any) -> Any:
    """What the other finders find. Nothing else happens yet: programs look without importing."""
    if not variables.is_in_cluster():
        return None
    variables.started_with = variables.started_with or ours.started_with or first_environment()
    for finder in sys.meta_path[sys.meta_path.index(ours) + 1 :]:
        spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
        if spec:
            if hasattr(spec.loader, "exec_module"):
                spec.loader = Loader(spec.loader)  # type: ignore[assignment]
            return spec
    return None
