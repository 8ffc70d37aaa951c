"""Ray's own view of the cluster, for the ACTIVITY of core/messages.def."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import os
import urllib.parse
from typing import Any

import internals
from port_guard import PortTakenError, is_ours, is_served


def jobs_in_dashboard(dashboard: str) -> Any:
    """Unlike urllib, http.client takes the token to no proxy and follows no redirection."""
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(dashboard).netloc, timeout=20)
    with contextlib.closing(connection):
        connection.connect()  # first, or the port could change hands after the check
        headers = {}
        if "RAY_AUTH_TOKEN_PATH" in os.environ:
            if not is_ours(connection.port):
                raise PortTakenError(f"the dashboard no longer holds its port {connection.port}")
            with open(os.environ["RAY_AUTH_TOKEN_PATH"]) as file:
                headers["Authorization"] = "Bearer " + file.read()
        connection.request("GET", "/api/jobs/", headers=headers)
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise OSError(f"the dashboard answered {response.status} {response.reason}")
        return json.load(response)


def submitted_jobs(dashboard: str) -> dict[str, str]:
    """The state of each job of `ray job submit`, by id. They outlive a dashboard that dies, whose
    port anyone can then take, so it is asked only in a Ray that hides them from us."""
    try:
        jobs = internals.jobs_in_gcs(os.environ["RAY_ADDRESS"])
    except (ImportError, AttributeError):
        jobs = jobs_in_dashboard(dashboard)
    return {job["submission_id"]: job["status"] for job in jobs if job["submission_id"]}


@functools.lru_cache(maxsize=1)
def gcs() -> Any:
    return internals.gcs_client(os.environ["RAY_ADDRESS"])


def dead_nodes() -> list[str]:
    """A node that was started again is listed as dead and as alive."""
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for labels, is_alive in internals.nodes_in_gcs(gcs()):
        if "sray/node" in labels:
            names[is_alive].add(f"{labels.get('sray/job')}/{labels['sray/node']}")
    return sorted(names[False] - names[True])


def has_died(dashboard: str) -> bool:
    """If so, Ray's clients must no longer take the token to its port."""
    port = urllib.parse.urlsplit(dashboard).port or 0
    if is_served(port) and is_ours(port):
        return False
    internals.withdraw_dashboard(gcs())
    return True


def look(dashboard: str | None, about_work: bool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    try:
        found["dead_nodes"] = dead_nodes()
    except (ImportError, AttributeError, TypeError):
        pass  # a Ray that hides them; sray's own links still show a node that is down
    except Exception as error:
        return {"is_gcs_silent": True} if internals.is_silence(error) else {"error": str(error)}
    try:
        found["has_dashboard_died"] = dashboard is not None and has_died(dashboard)
        jobs = submitted_jobs(dashboard) if dashboard else {}
        found["is_busy"] = about_work and internals.has_work(os.environ["RAY_ADDRESS"])
    except Exception as error:
        return {**found, "error": str(error)}
    found["running_jobs"] = [job for job, state in jobs.items() if state in ("PENDING", "RUNNING")]
    found["failed_jobs"] = [job for job, state in jobs.items() if state == "FAILED"]
    return found
