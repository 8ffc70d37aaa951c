"""libcluster's bridge"""

# The driver gives this to `python3 -c`, and then sends the modules as frames.
import os
import signal
import socket
import struct
import sys
import types

# What is sent to the whole job is for the driver to act on. The bridge ends with it.
for number in signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(number, signal.SIG_IGN)

driver = socket.socket(fileno=3)
try:
    for part in "remote", "launch", "holder", "store", "nodes", "values", "bridge":
        name = f"libcluster_{part}"
        size = struct.unpack("=IIQ", driver.recv(16, socket.MSG_WAITALL))[2]
        module = sys.modules[name] = types.ModuleType(name)
        exec(compile(driver.recv(size, socket.MSG_WAITALL), name, "exec"), vars(module))
except ImportError as error:
    body = b'{"verb": "fatal", "id": 0, "code": 0}'
    fix = "activate the environment that has Ray, or set SRAY_PYTHON to its interpreter"
    text = os.fsencode(f"{sys.executable}: {error}; {fix}")
    driver.sendall(struct.pack("=IIQ", 1, len(body), len(text)) + body + text)
    sys.exit(1)
sys.modules["libcluster_bridge"].main(driver)
