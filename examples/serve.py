"""Answers HTTP requests with Ray Serve, from one replica on each node.

Serve listens on the head's loopback address, and `sray forward` leads there from a login node. The
head's other users can still reach that port, and Ray's token does not guard it. So the application
asks for a key of its own, which it leaves in a file that only its owner can read.
"""

import os
import secrets
import signal
import socket

from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse


@serve.deployment(num_replicas=int(os.environ["SRAY_NODES"]), max_replicas_per_node=1)
class Greeter:
    def __init__(self, key: str) -> None:
        self.authorization = f"Bearer {key}".encode()

    def __call__(self, request: Request) -> PlainTextResponse:
        given = request.headers.get("Authorization", "").encode()
        if not secrets.compare_digest(given, self.authorization):
            return PlainTextResponse("wrong key\n", status_code=401)
        return PlainTextResponse(f"hello from {socket.gethostname()}\n")


job = os.environ["SLURM_JOB_ID"]
key, key_file = secrets.token_hex(), f"serve-{job}.key"
with open(key_file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
    file.write(key)

# Serve's own default, port 8000, may be another job's. This one is kept free on the head.
port = int(os.environ["SRAY_FREE_PORT"])
serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
serve.run(Greeter.bind(key))

local, header = f"~/serve-{job}.sock", f'@<(sed "s/^/Authorization: Bearer /" {key_file})'
print(f"on a login node: sray forward --job {job} {port} {local}")
print(f"and beside it: curl -H {header} --unix-socket {local} http://localhost/", flush=True)
signal.pause()
