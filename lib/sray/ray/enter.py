"""enter.py OVERLAY CMD...: runs CMD with the variables that lead to the cluster.

It is the first program inside a container, whose launcher may have cleaned the environment. The
variables come in a file, since every user of the node can read a command line.
"""

import os
import signal
import sys


def restore_hook() -> None:
    """An image or a setup file may have set PYTHONPATH anew."""
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    hook = os.environ.get("SRAY_HOOK", "")
    if hook and not set(hook.split(":")) <= set(folders):
        os.environ["PYTHONPATH"] = ":".join(filter(None, [hook, os.environ.get("PYTHONPATH")]))


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    os.environb.update({name: value for name, _, value in entries if name})
    restore_hook()

    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(sys.argv[2], sys.argv[2:])
    except OSError as error:
        print(f"sray: cannot run {sys.argv[2]} in the container: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main()
