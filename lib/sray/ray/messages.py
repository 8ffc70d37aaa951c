"""The messages of core/messages.def, as launch.py exchanges them with its agent."""

import json
import os
import sys
import threading
from typing import Any, NoReturn

sending = threading.Lock()


def convert(value: Any, function: Any) -> Any:
    if isinstance(value, list):
        return [convert(item, function) for item in value]
    if isinstance(value, dict):
        return {key: convert(item, function) for key, item in value.items()}
    return function(value) if isinstance(value, str) else value


def send(kind: str, **fields: Any) -> None:
    """In a message, each character stands for one byte."""
    message = convert(dict(fields, type=kind), lambda text: os.fsencode(text).decode("latin-1"))
    line = ("\n@sray " + json.dumps(message) + "\n").encode()
    with sending:
        while line:
            line = line[os.write(1, line) :]


def decode(line: bytes) -> Any:
    return convert(json.loads(line), lambda text: os.fsdecode(text.encode("latin-1")))


def fail(text: str, **fields: Any) -> NoReturn:
    sys.stdout.flush()
    send("giving-up", text=text, **fields)
    os._exit(1)
