"""With fast-start=on, a process of Ray is forked from one that had imported Ray already. This does
for it what the hook does when a Python starts and when it imports Ray."""

from __future__ import annotations

import os
import sys
from typing import Any

import _sray_imports as imports
import _sray_variables as variables
import _sray_worker as worker


def catch_up(finder: Any, argv: list[str]) -> list[str]:
    """Returns the arguments to go on with."""
    if "SRAY_WORKER_SOCKET" in os.environ and "RAY_JOB_ID" in os.environ:
        # This is the step before the worker, so a new process follows in any case.
        mended: list[str] | None = imports.guarded(worker.apply_drivers_settings, argv)
        return mended or argv
    finder.add_working_directory()
    variables.started_with = dict(os.environb)
    for name in filter(finder.watches, list(sys.modules)):
        if name in imports.BEFORE:
            imports.guarded(imports.BEFORE[name])
        if name in imports.AFTER:
            imports.guarded(imports.AFTER[name], sys.modules[name])
    return argv
