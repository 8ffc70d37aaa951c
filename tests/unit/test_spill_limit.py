"""How full the spill disk may get."""

import pytest
from spill_limit import disk_size, folder_in, fullest_share

GIB = 1 << 30
FLAG = "--object-spilling-directory"


@pytest.mark.parametrize(
    ("size", "left_free"), [(GIB, GIB / 20), (40 * GIB, 2 * GIB), (100_000 * GIB, 2 * GIB)]
)
def test_what_is_left_free(size, left_free):
    assert size * (1 - fullest_share(size)) == pytest.approx(left_free)


def test_a_disk_of_unknown_size_keeps_rays_limit():
    assert fullest_share(0) == 0.95


@pytest.mark.parametrize(
    ("arguments", "folder"),
    [
        (["start", f"{FLAG}=/a=b", "--head"], "/a=b"),
        ([f"{FLAG}=/ours", f"{FLAG}=/users"], "/users"),
        ([f"{FLAG}=/ours", FLAG, "/users", "--head"], "/users"),
        (["start", FLAG], None),
        (["start"], None),
    ],
)
def test_the_folder(arguments, folder):
    assert folder_in(arguments) == folder


def test_a_folder_that_is_yet_to_be_made(tmp_path):
    assert disk_size(f"{tmp_path}/not/yet") == disk_size(str(tmp_path)) > 0
