"""Where a program's address leads, and the mending of addresses and tokens left from a template."""

from __future__ import annotations

import contextlib
import enum
import importlib
import os
import socket
import sys
from urllib.parse import urlsplit

import _sray_variables as variables

PROBE_SECONDS = 5
# From the port that RAY_ADDRESS names; see proto/ports.h.
OFFSETS = {"": (0, 1), "http": (2,), "ray": (3,)}
DEFAULT_PORTS = {"": 6379, "http": 80, "https": 443, "ray": 10001}
DEFAULT_DASHBOARD = "http://localhost:8265"
NO_DASHBOARD = "http://127.0.0.1:9"  # what internals.py tells the GCS

withheld: dict[str, str] = {}  # the token from `sray env`, while another server is spoken to


class Leads(enum.Enum):
    TO_CLUSTER = enum.auto()
    TO_PRIVATE_RAY = enum.auto()
    TO_OTHER_RAY = enum.auto()  # this user's own
    TO_OTHER_HOST = enum.auto()
    NOWHERE_IN_JOB = enum.auto()  # so the job's cluster is what was meant
    NOWHERE_OUTSIDE = enum.auto()  # another cluster may yet start there


def is_local(ip: str) -> bool:
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind((ip, 0))
        return True
    return False


def answers(ip: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((ip, port), PROBE_SECONDS):
        return True
    return False


def has_own_listener(port: int) -> bool:
    """Another user's would get this job's token."""
    for table in "/proc/net/tcp", "/proc/net/tcp6":
        with contextlib.suppress(OSError), open(table) as file:
            for row in (line.split() for line in file):
                if row[3] == "0A" and int(row[1][-4:], 16) == port and int(row[7]) == os.getuid():
                    return True
    return False


def token_path() -> str:
    return os.path.join(os.environ["SRAY_FOLDER"], "token")


def reload_token() -> None:
    if raylet := sys.modules.get("ray._raylet"):  # which has read the variables
        raylet.Config.initialize("")
        raylet.AuthenticationTokenLoader.instance().reset_cache()


def follow(address: str) -> Leads:
    own = os.environ["SRAY_ADDRESS"]
    if address in (own, "local"):
        return Leads.TO_CLUSTER if address == own else Leads.TO_PRIVATE_RAY
    try:
        parts = urlsplit(address if "://" in address else "//" + address)
        if parts.scheme not in DEFAULT_PORTS or ":" in (parts.hostname or ""):
            return Leads.TO_OTHER_HOST  # a vendor's scheme, or IPv6
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        ip = socket.gethostbyname(parts.hostname or "")
    except (ValueError, OSError):  # such as "None:6379", from a variable that is gone
        return Leads.NOWHERE_IN_JOB

    head, _, first_port = own.rpartition(":")
    is_head = ip == head or (is_local(ip) and is_local(head))
    if is_head and parts.hostname and port - int(first_port) in OFFSETS.get(parts.scheme, ()):
        return Leads.TO_CLUSTER
    if is_local(ip):
        is_own = parts.hostname and has_own_listener(port)
        return Leads.TO_OTHER_RAY if is_own else Leads.NOWHERE_IN_JOB
    if {ip, parts.hostname} & set(variables.cluster_hosts()) and not is_local(ip):
        return Leads.NOWHERE_IN_JOB  # whatever answers there may be another user's
    return Leads.TO_OTHER_HOST if answers(ip, port) else Leads.NOWHERE_OUTSIDE


def is_from_sray_env(token: str) -> bool:
    """cli/env.c exports the digest."""
    digest = os.environ.get("SRAY_TOKEN_DIGEST")
    hmac = digest and importlib.import_module("hmac")
    return bool(hmac and hmac.digest(os.fsencode(token), b"sray env", "sha256").hex() == digest)


def withhold_token() -> None:
    """Ray would send the job's token to whatever answers at an address."""
    if is_from_sray_env(os.environ.get("RAY_AUTH_TOKEN", "")):
        withheld["RAY_AUTH_TOKEN"] = os.environ["RAY_AUTH_TOKEN"]
        variables.assign("RAY_AUTH_TOKEN", None)
    elif os.environ.get("RAY_AUTH_TOKEN_PATH") != token_path():
        return
    if os.environ.get("RAY_AUTH_TOKEN_PATH") == token_path():
        variables.assign("RAY_AUTH_TOKEN_PATH", None)
    has_own = os.path.exists(os.path.expanduser("~/.ray/auth_token"))
    if not has_own and not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        variables.assign("RAY_AUTH_MODE", None)
    reload_token()


def redirect(address: str, source: str) -> Leads:
    """Says what is amiss with an address. `source` is how the user wrote it."""
    leads = follow(address)
    if leads in (Leads.TO_OTHER_HOST, Leads.NOWHERE_OUTSIDE):
        withhold_token()
    if leads is Leads.NOWHERE_IN_JOB:
        variables.say(f"no Ray of this job is at {source}, so the job's cluster is used instead")
    elif leads is Leads.NOWHERE_OUTSIDE:
        variables.say(
            f"warning: nothing answers at {source}, and Ray may wait there for minutes; "
            "remove that address to use the job's cluster"
        )
    elif leads is not Leads.TO_CLUSTER and variables.is_on_node():
        what = "starts a private Ray on this node" if address == "local" else "is another Ray"
        variables.say(
            f"warning: {source} {what}, so the job's cluster is unused; "
            "remove it to use the cluster"
        )
    return leads


def redirect_variable(name: str) -> Leads:
    """Leaves the variable leading to the job's cluster, if it led nowhere."""
    given = os.environ.get(name, "")
    if given not in ("", "auto"):
        leads = redirect(given, f"{name}={given}")
    elif variables.is_on_node():
        leads = Leads.NOWHERE_IN_JOB
    else:
        return Leads.TO_OTHER_RAY  # a login shell that has finished with the job
    if leads is Leads.NOWHERE_IN_JOB:
        variables.assign(name, os.environ["SRAY_ADDRESS"])
        return Leads.TO_CLUSTER
    return leads


def use_jobs_token() -> None:
    """For a client of the job's cluster, which turns away any other token."""
    path = token_path()
    if withheld:
        variables.assign("RAY_AUTH_TOKEN", withheld.pop("RAY_AUTH_TOKEN"))
        variables.assign("RAY_AUTH_MODE", "token")
        reload_token()
    if not os.path.exists(path):
        return
    with open(path) as file:
        token = file.read()
    wanted = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": path, "RAY_AUTH_TOKEN": None}
    if os.environ.get("RAY_AUTH_TOKEN") == token:  # from `sray env`
        wanted = {"RAY_AUTH_MODE": "token"}
    wrong = [name for name, value in wanted.items() if os.environ.get(name) != value]
    if not wrong:
        return
    if given := " and ".join(name for name in wrong if name in os.environ):
        variables.say(f"the job's cluster has a token of its own, so {given} is ignored")
    for name in wrong:
        variables.assign(name, wanted[name])
    reload_token()


def redirect_ray_address(given: str | None) -> str | None:
    """Where the job API and the state API look for a dashboard. Two variables override `given`."""
    name = "RAY_API_SERVER_ADDRESS" if os.environ.get("RAY_API_SERVER_ADDRESS") else "RAY_ADDRESS"
    if os.environ.get(name) or given in (None, "", "auto"):
        leads = redirect_variable(name)
    else:
        leads = redirect(str(given), str(given))
    if leads in (Leads.TO_CLUSTER, Leads.NOWHERE_IN_JOB):
        use_jobs_token()
    return os.environ["SRAY_ADDRESS"] if leads is Leads.NOWHERE_IN_JOB else given


def redirect_dashboard_url(given: str | None) -> str | None:
    """Where a client is about to send its requests. That of `serve` defaults to localhost:8265."""
    if given is None and sys.modules["ray"].is_initialized():
        return None
    url = given or DEFAULT_DASHBOARD
    if url != NO_DASHBOARD:
        leads = redirect(url if "://" in url else "http://" + url, url)
        if leads in (Leads.TO_CLUSTER, Leads.NOWHERE_IN_JOB):
            use_jobs_token()
        if leads is Leads.NOWHERE_IN_JOB:
            look_up = importlib.import_module("ray.dashboard.utils").ray_address_to_api_server_url
            url = look_up(os.environ["SRAY_ADDRESS"])
    if url == NO_DASHBOARD:
        variables.say(
            "this cluster has no dashboard; install ray[default] and add --ray-dashboard=on"
        )
    return url


def redirect_command() -> None:
    """For commands such as `ray status`. Those of the dashboard do not obey --address."""
    words = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if {"job", "list", "get", "summary", "logs"} & set(words[1:2]):
        return
    for place, word in enumerate(words):
        is_joined = word.startswith("--address=")
        given = word.removeprefix("--address=")
        if (is_joined or words[place - 1] == "--address") and given != "auto":
            leads = redirect(given, f"--address={given}")
            if leads is Leads.NOWHERE_IN_JOB:
                sys.argv[place] = "--address=" * is_joined + os.environ["SRAY_ADDRESS"]
            if leads in (Leads.NOWHERE_IN_JOB, Leads.TO_CLUSTER):
                use_jobs_token()
            return
    if redirect_variable("RAY_ADDRESS") is Leads.TO_CLUSTER:
        use_jobs_token()
