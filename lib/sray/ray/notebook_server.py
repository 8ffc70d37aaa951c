"""notebook_server.py SOCKET ARGS: JupyterLab for `sray jupyter`, which sends the token on stdin."""

import importlib
import importlib.util
import os
import signal
import sys
import threading

# Each would open a TCP port, or move the server from where `sray jupyter` looks for it.
SRAYS_OWN = ("port", "ip", "sock", "sock-mode", "sock_mode", "token", "base_url")


def end_with(line: int) -> None:
    """However `sray jupyter` ends, this line closes."""
    while os.read(line, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    del sys.path[0]  # sray's other scripts
    socket, arguments = sys.argv[1], sys.argv[2:]
    for word in arguments:
        flag = word.partition("=")[0]
        if flag.startswith("--") and flag[2:].rpartition(".")[2] in SRAYS_OWN:
            sys.exit(f"sray: drop {flag}; `sray jupyter` chooses the socket, the URL and the token")
    if not importlib.util.find_spec("jupyterlab"):
        sys.exit(f"sray: {sys.executable} has no JupyterLab; run `pip install jupyterlab` there")

    line = os.dup(0)
    token = sys.stdin.readline().strip()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=end_with, args=(line,), daemon=True).start()

    # These beat the user's configuration files, and Python keeps them out of the real argv.
    own = {
        "ServerApp.sock": socket,
        "ServerApp.sock_mode": "0600",
        "ServerApp.port": "8888",  # with a socket, Jupyter refuses any but its default
        "ServerApp.base_url": "/",
        "ServerApp.log_level": "WARN",  # or it explains another way in
        "IdentityProvider.token": token,
        "KernelManager.transport": "ipc",  # a kernel's ports would show its output to the node
    }
    flags = [f"--{name}={value}" for name, value in own.items()]
    os.environ.setdefault("JUPYTER_RUNTIME_DIR", socket.removesuffix(".sock"))
    importlib.import_module("jupyterlab.labapp").main(["--no-browser", *flags, *arguments])


if __name__ == "__main__":
    main()
