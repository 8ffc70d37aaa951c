"""notebook_server.py SOCKET ARGS: JupyterLab for `sray jupyter`, which sends the token on stdin."""

import importlib
import importlib.util
import logging
import os
import signal
import sys
import threading
from typing import Any

# Each would open a TCP port, or move the server from where `sray jupyter` looks for it.
SRAYS_OWN = ("port", "ip", "sock", "sock-mode", "sock_mode", "token", "base_url")


def end_with(line: int) -> None:
    """However `sray jupyter` ends, this line closes."""
    while os.read(line, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def keep_out_of_log(token: str) -> None:
    """With --debug, Jupyter logs its whole configuration."""
    make_record = logging.getLogRecordFactory()

    def make_safe_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        if token in f"{record.msg} {record.args}":
            record.msg, record.args = record.getMessage().replace(token, "..."), ()
        return record

    logging.setLogRecordFactory(make_safe_record)


def launch(arguments: list[str]) -> None:
    lab = importlib.import_module("jupyterlab.labapp").LabApp
    init_webapp = lab.serverapp_class.init_webapp

    # With a socket, Jupyter refuses any port but its default. No flag can ensure that, because a
    # NotebookApp.port in an old configuration file beats the command line.
    def init_with_default_port(server: Any) -> None:
        server.port = 8888
        init_webapp(server)

    lab.serverapp_class.init_webapp = init_with_default_port
    lab.launch_instance(arguments)


def main() -> None:
    del sys.path[0]  # sray's other scripts
    socket, arguments = sys.argv[1], sys.argv[2:]
    for word in arguments:
        flag = word.partition("=")[0]
        if flag.startswith("--") and flag[2:].rpartition(".")[2] in SRAYS_OWN:
            sys.exit(f"sray: drop {flag}; `sray jupyter` chooses the socket, the URL and the token")
        if word.endswith(".ipynb") and not word.startswith("-"):  # Jupyter would blame --sock
            sys.exit(f"sray: drop {word}, and open it in JupyterLab; you can name a folder here")
    if not importlib.util.find_spec("jupyterlab"):
        sys.exit(f"sray: {sys.executable} has no JupyterLab; run `pip install jupyterlab` there")

    line = os.dup(0)
    token = sys.stdin.readline().strip()
    with open(f"{socket}.token", "w") as file:  # in the cluster's private folder
        print(token, file=file)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=end_with, args=(line,), daemon=True).start()

    # These beat the user's configuration files, and Python keeps them out of the real argv.
    own = {
        "ServerApp.sock": socket,
        "ServerApp.sock_mode": "0600",
        "ServerApp.base_url": "/",
        "IdentityProvider.token": token,
        "KernelManager.transport": "ipc",  # a kernel's ports would show its output to the node
    }
    if not any(word.startswith(("--debug", "--log-level")) for word in arguments):
        own["ServerApp.log_level"] = "WARN"  # or it explains another way in
    flags = [f"--{name}={value}" for name, value in own.items()]
    # The kernels' sockets go here, and the user's own folder may be shared, or its path too long.
    os.environ["JUPYTER_RUNTIME_DIR"] = socket.removesuffix(".sock")
    keep_out_of_log(token)
    launch(["--no-browser", *flags, *arguments])


if __name__ == "__main__":
    main()
