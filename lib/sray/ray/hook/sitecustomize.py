"""The way into sray's client hook, which adapts Ray programs to a job's cluster; see sray(7).

Every Python of a job runs this file, and not always from a cache. So it is short, parses in any
Python, and leaves the rest until Ray is imported. A script can put another sitecustomize ahead of
it, as `module load` does on many sites. So it is also installed as usercustomize.py and, since a
venv ignores that, as ray.py. Whichever runs first hides the others.
"""

import os
import sys

HERE = os.path.dirname(__file__)
WATCHED = (
    "ray",
    "ray._private.utils",
    "ray.air._internal.filelock",
    "ray.dashboard.utils",
    "ray.dashboard.modules.dashboard_sdk",
    "vllm",
    "vllm.ray.ray_env",
    "jax._src.clusters.slurm_cluster",
)
WATCHED_IN_DAEMONS = ("ray._private.worker", "ray._private.gcs_pubsub")


class SrayFinder:
    def __init__(self):  # type: () -> None
        # As ray.py, this runs when the program may have changed its variables already.
        self.started_with = __name__ != "ray" and dict(os.environ._data)  # type: ignore

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> object
        if name.startswith("_sray_"):
            return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [HERE])
        return call("_sray_imports", "find_spec", self, name, path) if self.watches(name) else None

    def watches(self, name):  # type: (str) -> bool
        # Ray's daemons have the socket, and need adapting only to outlive their GCS.
        if name in WATCHED_IN_DAEMONS:
            return "SRAY_WORKER_SOCKET" in os.environ and "SRAY_RECOVERS" in os.environ
        return name in WATCHED and "SRAY_WORKER_SOCKET" not in os.environ

    def add_working_directory(self):  # type: () -> None
        # Without sray, PYTHONPATH=$PYTHONPATH:/x has an empty entry: the working directory.
        was_unset = "PYTHONPATH:" in os.environ.get("SRAY_ADDED", "")
        is_extended = os.environ.get("PYTHONPATH") != os.environ["SRAY_HOOK"]
        if was_unset and is_extended and "" not in sys.path:
            sys.path.append("")


def call(module, function, *arguments):  # type: (str, str, object) -> object
    try:
        return getattr(__import__(module), function)(*arguments)
    except Exception as error:
        sys.stderr.write("sray: warning: the client hook failed: " + repr(error) + "\n")
        return None


def main():  # type: () -> None
    sys.path[:] = [folder for folder in sys.path if folder not in (HERE, "/.singularity.d/libs")]
    is_first = all(type(finder).__name__ != "SrayFinder" for finder in sys.meta_path)
    if "SRAY_HOOK" in os.environ and sys.hexversion >= 0x3090000 and is_first:
        finder = SrayFinder()
        sys.meta_path.insert(0, finder)  # type: ignore[arg-type]
        if "SRAY_WORKER_SOCKET" in os.environ and "RAY_JOB_ID" in os.environ:
            call("_sray_worker", "take_drivers_settings")
        finder.add_working_directory()

    # Python goes on with the module that this one hid, if there is one.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[this.__name__] = this
        if this.__name__ == "ray" or this.__name__ not in str(error).replace("'", "").split()[-1:]:
            raise


main()
