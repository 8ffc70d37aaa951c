"""A map's journal: resuming, refusing, and the format that cluster_map(3) gives."""

import contextlib
import shutil
import struct
import subprocess

import pytest
from lab import ROOT, until
from local_programs import ENVIRONMENT, build, run

# Of `sweeper count=100 input=mesh fail=40`, as format 1 was first released. Never write it again.
SAMPLE = ROOT / "tests/libcluster/journal-1.sample"
HEADER = struct.Struct("<24sQ128s6Q")


def fnv(data, value=0xCBF29CE484222325):
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def records_in(data):
    """Each whole record's results by index, and where it ends, read as the manual says."""
    *_, result_size, _, _, seed = HEADER.unpack_from(data)
    at = HEADER.size
    while at + 24 <= len(data):
        first, count, checksum = struct.unpack_from("<3Q", data, at)
        results = data[at + 24 : at + 24 + count * result_size]
        if checksum != fnv(data[at : at + 16] + results, seed):
            return
        at += 24 + len(results)
        yield dict(enumerate(struct.unpack(f"<{count}q", results), first)), at


def recorded(path):
    data = path.read_bytes() if path.exists() else b""
    records = records_in(data) if len(data) >= HEADER.size else []
    return {index: result for results, _ in records for index, result in results.items()}


def sweep(sweeper, folder, *words):
    """Returns its code, how many results are right, how many calls were made, and its message."""
    (folder / "calls").write_text("")
    done = run(sweeper, "journal=sweep.journal", *words, cwd=folder)
    return *map(int, done.stdout.split()), (folder / "calls").stat().st_size, done.stderr


@contextlib.contextmanager
def sweeping(sweeper, folder, *words):
    command = [sweeper, "journal=sweep.journal", *words]
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT) as driver:
        try:
            yield driver
        finally:
            driver.kill()


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "sweep.journal"


def test_the_format_is_that_of_the_manual(sweeper, tmp_path, journal):
    assert sweep(sweeper, tmp_path, "input=mesh")[:3] == (0, 100, 100)
    data = journal.read_bytes()
    assert HEADER.unpack_from(data) == (
        b"libcluster map journal\n\0",
        1,
        b"point".ljust(128, b"\0"),
        *(100, 8, 8),
        fnv(struct.pack("<100q", *range(100))),
        fnv(struct.pack("<Q", 4) + b"mesh"),
        fnv(data[: HEADER.size - 8]),
    )
    assert recorded(journal) == {i: i * i + 1 for i in range(100)}


def test_the_released_sample_resumes_and_only_its_failed_item_runs(sweeper, tmp_path, journal):
    shutil.copy(SAMPLE, journal)
    assert sweep(sweeper, tmp_path, "input=mesh") == (0, 100, 1, "")
    assert sweep(sweeper, tmp_path, "input=mesh") == (0, 100, 0, "")


def test_a_rebuilt_program_resumes_a_map_that_was_killed(prefix, sweeper, tmp_path, journal):
    with sweeping(sweeper, tmp_path, "count=5000", "pause=200", "hang=4000"):
        until(lambda: len(recorded(journal)) > 500, "results in the journal")
    kept = len(recorded(journal))
    source = shutil.copy(ROOT / "tests/libcluster/sweeper.c", tmp_path / "rebuilt.c")
    rebuilt = build(prefix, source, "cc", "-fno-inline")
    (tmp_path / "again").mkdir()  # the old workers may not have ended yet
    shutil.copy(journal, tmp_path / "again")
    assert sweep(rebuilt, tmp_path / "again", "count=5000") == (0, 5000, 5000 - kept, "")


def test_a_file_that_ends_anywhere_loses_only_its_torn_record(sweeper, tmp_path, journal):
    data = SAMPLE.read_bytes()
    ends = [end for _, end in records_in(data)]
    damaged = data[: ends[2] - 1] + bytes([data[ends[2] - 1] ^ 1]) + data[ends[2] :]
    cuts = [0, 5, 100, HEADER.size, HEADER.size + 9, ends[1], ends[3] + 25, len(data) - 1]
    for content in [*(data[:cut] for cut in cuts), damaged, data + bytes(4096)]:
        journal.write_bytes(content)
        missing = 100 - len(recorded(journal))
        assert sweep(sweeper, tmp_path, "input=mesh") == (0, 100, missing, "")
        assert len(recorded(journal)) == 100


def changed(at, value):
    data = bytearray(SAMPLE.read_bytes())
    data[at] = value
    return bytes(data)


@pytest.mark.parametrize(
    ("words", "content", "message"),
    [
        ("input=mesh function=other", None, "is of another function"),
        ("input=mesh count=101", None, "is of other items"),
        ("input=mesh first=1", None, "is of other items"),
        ("input=grid", None, "is of other inputs"),
        ("", None, "is of other inputs"),
        ("input=mesh", lambda: changed(24, 2), "has a format of a later libcluster"),
        ("input=mesh", lambda: changed(40, 1), "has a damaged header"),
        ("", lambda: b"x,y\n", "sweep.journal is not a journal"),
    ],
)
def test_another_file_is_refused_and_left(sweeper, tmp_path, journal, words, content, message):
    journal.write_bytes(before := (content() if content else SAMPLE.read_bytes()) + b"torn")
    *outcome, said = sweep(sweeper, tmp_path, *words.split())
    assert outcome == [-1, 0, 0] and message in said
    assert journal.read_bytes() == before


def test_a_journal_in_use_is_refused(sweeper, tmp_path, journal):
    with sweeping(sweeper, tmp_path, "count=2", "hang=1") as driver:
        until(lambda: len(recorded(journal)) == 1, "a result in the journal")
        before = journal.read_bytes()
        done = run(sweeper, "journal=sweep.journal", "count=2", cwd=tmp_path)
        assert done.stdout == "-6 0\n" and "is in use by another map" in done.stderr
        assert journal.read_bytes() == before
        (tmp_path / "go-on").touch()
        assert driver.wait() == 0


@pytest.mark.parametrize(
    ("path", "message"),
    [("no/file", "No such file"), (".", "Is a directory"), ("/dev/null", "not a regular file")],
)
def test_a_bad_path_is_named(sweeper, tmp_path, path, message):
    said = run(sweeper, f"journal={path}", cwd=tmp_path).stderr
    assert f"the journal {path}" in said and message in said


def test_a_full_disk_is_a_clear_error_and_loses_nothing_recorded(sweeper, tmp_path, journal):
    (tmp_path / "small").mkdir()
    script = """mount -t tmpfs -o size=16k none small && "$0" journal=small/j count=9000 &&
        cp small/j sweep.journal"""
    done = run("unshare", "-rm", "sh", "-c", script, sweeper, cwd=tmp_path)
    assert done.stdout.startswith("-16 ")
    assert "cannot write the journal small/j: No space left on device; make room" in done.stderr
    kept = len(recorded(journal))
    assert kept and sweep(sweeper, tmp_path, "count=9000") == (0, 9000, 9000 - kept, "")
