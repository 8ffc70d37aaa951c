"""How full the disk may get before Ray stops spilling objects to it."""

from __future__ import annotations

import os

RAYS_OWN_LIMIT = 0.95  # on a large disk, this stops it while terabytes are free
BYTES_LEFT_FREE = 2 << 30


def folder_in(arguments: list[str]) -> str | None:
    """The spill folder of a `ray start` line. Of a repeated flag, Ray takes the last."""
    folder = None
    for word, following in zip(arguments, [*arguments[1:], None]):
        flag, equals, value = word.partition("=")
        if flag == "--object-spilling-directory":
            folder = value if equals else following
    return folder


def disk_size(folder: str) -> int:
    """0 if it is unknown. A folder that Ray has yet to make is on its parent's disk."""
    folder = os.path.abspath(folder)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    try:
        disk = os.statvfs(folder)
    except OSError:
        return 0
    return disk.f_blocks * disk.f_frsize


def fullest_share(size: int) -> float:
    """Never less than Ray's own limit, which suits a small disk."""
    return max(RAYS_OWN_LIMIT, 1 - BYTES_LEFT_FREE / size) if size else RAYS_OWN_LIMIT
