"""A variable that a library copies into a static string when it is loaded, and that must change
after a fork. The library is loaded with a random value, by which its string is then found."""

from __future__ import annotations

import bisect
import ctypes
import os

WIDTH = 8


def writable_memory() -> list[tuple[int, int, bytes]]:
    """The start, the end and the file of each range, in order."""
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.rstrip(b"\n").split(maxsplit=5) for line in maps]
    bounds = [(row[0].split(b"-"), b"".join(row[5:])) for row in rows if row[1] == b"rw-p"]
    return [(int(start, 16), int(end, 16), file) for (start, end), file in bounds]


def static_strings(library: str) -> dict[bytes, int]:
    """What the library's variables point to, if it is a text of WIDTH bytes, with its address."""
    ranges, found = writable_memory(), {}
    starts = [start for start, _, _ in ranges]
    for place, (start, end, file) in enumerate(ranges):
        if not file.endswith(os.fsencode(library)):
            continue
        if ranges[place + 1][0] == end and not ranges[place + 1][2]:  # its zeroed variables
            end = ranges[place + 1][1]
        for word in set(memoryview(ctypes.string_at(start, end - start)).cast("P")):
            first, limit, _ = ranges[bisect.bisect(starts, word) - 1]
            if first <= word < limit - WIDTH and ctypes.string_at(word + WIDTH, 1) == b"\0":
                found[ctypes.string_at(word, WIDTH)] = word
    return found


class Placeholder:
    def __init__(self, name: str) -> None:
        """It is set for C alone, so os.environ does not show it."""
        self.name, self.text, self.address = name, os.urandom(WIDTH // 2).hex(), 0
        os.putenv(name, self.text)

    def find(self, strings: dict[bytes, int]) -> bool:
        """Once the library is loaded. The variable is then put back as it was."""
        if self.name in os.environ:
            os.putenv(self.name, os.environ[self.name])
        else:
            os.unsetenv(self.name)
        self.address = strings.get(self.text.encode(), 0)
        return self.address != 0

    def fill(self, value: str) -> None:
        ctypes.memmove(self.address, value.encode().ljust(WIDTH), WIDTH)
