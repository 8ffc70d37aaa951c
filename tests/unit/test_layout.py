"""Includes point one way, as the map in CONTRIBUTING.md says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ROWS = re.findall(r"^\| `(\S+)`", (ROOT / "CONTRIBUTING.md").read_text(), re.M)
SEARCH_PATH = "include", "lib", "lib/sray", "spank"

# The one circle in libcluster: cluster_init() chooses where leases come from.
EXCEPTIONS = {("lib/cluster/driver/init.c", "lib/cluster/ray/provider.h")}


def includes(folder):
    """Pairs of a file and a header: its path in the repository, or <name> for any other."""
    for source in (ROOT / folder).rglob("*.[ch]"):
        for mark, name in re.findall(
            r'^\s*#\s*include\s*(["<])(.+?)[">]', source.read_text(), re.M
        ):
            places = [source.parent] * (mark == '"') + [ROOT / place for place in SEARCH_PATH]
            found = [(place / name).resolve() for place in places if (place / name).is_file()]
            header = str(found[0].relative_to(ROOT)) if found else f"<{name}>"
            yield str(source.relative_to(ROOT)), header


def outside(folder, *allowed):
    return {pair for pair in includes(folder) if not pair[1].startswith(allowed)}


def layers(top):
    return [f"{row}/" for row in ROWS if row.startswith(f"{top}/")]


@pytest.mark.parametrize("top", ["lib/sray", "lib/cluster"])
def test_the_map_of_the_code_is_true(top):
    order = layers(top)
    assert set(order) == {f"{top}/{path.name}/" for path in (ROOT / top).iterdir() if path.is_dir()}

    def rank(path):
        return next((i for i, layer in enumerate(order) if path.startswith(layer)), -1)

    upward = {(source, header) for source, header in includes(top) if rank(header) > rank(source)}
    assert upward == {pair for pair in EXCEPTIONS if pair[0].startswith(top)}


def test_util_includes_only_itself():
    assert not outside("lib/util", "lib/util/", "<")


def test_libcluster_includes_only_itself_and_util():
    assert not outside("lib/cluster", "lib/cluster/", "include/cluster.h", "lib/util/", "<")


@pytest.mark.parametrize("folder", ["include", "lib/cluster", "lib/util"])
def test_nothing_of_slurm_reaches_libcluster(folder):
    assert not [pair for pair in includes(folder) if re.match("<.*(slurm|spank)", pair[1])]


def test_the_core_includes_no_system_json_or_clock_header():
    assert not outside(
        "lib/sray/core",
        "lib/sray/core/",
        *(f"lib/util/{name}.h" for name in ["memory", "strv", "units", "hostlist", "parse"]),
        *(
            f"<{name}.h>"
            for name in ["stdarg", "stdbool", "stddef", "stdint", "inttypes", "stdlib", "string"]
        ),
    )


def test_libclusters_scheduler_includes_nothing_that_does_io():
    assert not outside(
        "lib/cluster/sched",
        "lib/cluster/sched/",
        *(f"lib/cluster/{name}.h" for name in ["api/request", "store/place", "registry", "table"]),
        *(f"lib/util/{name}.h" for name in ["activity", "hash", "queue"]),
        # The last four are for snprintf(), and for putting an exit status into words.
        *(
            f"<{name}.h>"
            for name in ["stdbool", "stdlib", "string", "stdio", "signal", "sys/wait", "sysexits"]
        ),
    )
