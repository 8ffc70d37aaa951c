"""Bash completes sray's commands, options and values, when Tab is pressed in a real terminal."""

import os
import pty
import re
import select
import subprocess

import pytest
from lab import PATIENCE

# Ctrl-T prints the line as it stands, between marks that its echo does not have.
BASHRC = r"""
    . {prefix}/share/bash-completion/completions/sray
    bind -x '"\C-t": printf "%s%s%s\n" "<<" "$READLINE_LINE" ">>"; READLINE_LINE='
    echo ready
"""


@pytest.fixture(scope="module")
def complete(module_lab):
    """Types text and a Tab, and returns the line that results."""
    lab = module_lab
    lab.write("bashrc", BASHRC.format(prefix=lab.prefix))
    lab.write("setup-file.sh", "")
    lab.write("spill-file", "")
    lab.write("spill-folder/file", "")
    terminal, shells_end = pty.openpty()
    shell = subprocess.Popen(
        lab.user_command("exec bash --rcfile bashrc -i"),
        stdin=shells_end,
        stdout=shells_end,
        stderr=shells_end,
        start_new_session=True,
    )

    def read_until(pattern):
        seen = ""
        while not (found := re.search(pattern, seen)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 4096).decode()
        return found

    def press_tab_after(text):
        os.write(terminal, f"{text}\t\x14".encode())
        return read_until(r"<<(.*)>>[\s\S]*\$ ")[1]

    read_until(r"ready[\s\S]*\$ ")
    yield press_tab_after
    os.write(terminal, b"exit\n")
    shell.wait(PATIENCE)
    os.close(terminal)
    os.close(shells_end)


def test_commands_options_and_values(complete):
    cases = {
        "sray doc": "sray doctor ",
        "sray _ag": "sray _ag",
        "sray --v": "sray --version ",
        "sray status --js": "sray status --json ",
        "sray status --jo": "sray status --job=",
        "sray status setup-f": "sray status setup-f",
        "sray logs --job 7 --fo": "sray logs --job 7 --follow ",
        "sray run --idle": "sray run --idle-timeout=",
        "sray run --dashboard=of": "sray run --dashboard=off ",
        "sray run --dashboard=": "sray run --dashboard=o",
        "sray run --dashboard of": "sray run --dashboard off ",
        "sray run --setup=setup-f": "sray run --setup=setup-file.sh ",
        "sray run --spill=spill-f": "sray run --spill=spill-folder/",
        "sray run --head-cpus=0 --dry": "sray run --head-cpus=0 --dry-run ",
        "sray run --head-cpus=0 sbatc": "sray run --head-cpus=0 sbatch ",
        "sray exec --all -- sbatc": "sray exec --all -- sbatch ",
        "sray exec cat setup-f": "sray exec cat setup-file.sh ",
        "sray exec ls --al": "sray exec ls --al",
        "sray exec -a sbatc": "sray exec -a sbatch ",
        "sray list --j": "sray list --json ",
        "sray dashboard --f": "sray dashboard --forward ",
        "sray forw": "sray forward ",
        "sray forward 8000 --j": "sray forward 8000 --job=",
        "sray forward 8000 spill-fo": "sray forward 8000 spill-folder/",
        "sray jupyter --j": "sray jupyter --job=",
        "sray jupyter --notebook-dir spill-fo": "sray jupyter --notebook-dir spill-folder/",
    }
    assert {typed: complete(typed) for typed in cases} == cases


def test_job_ids_are_the_users_running_ones(lab, complete):
    mine = lab.hold("-N1", start=False)
    lab.hold("-N1", start=False, user="bob")
    lab.sbatch("--hold", "true")
    for option in ("--job=", "--job ", "-j "):
        assert complete(f"sray status {option}") == f"sray status {option}{mine.id} "


def test_names_and_nodes_are_those_of_the_users_jobs(lab, complete):
    lab.hold("-w n2 --mem=100M -J train", start=False)
    lab.hold("-w n2 --mem=100M -J 'odd;name'", start=False)
    lab.hold("-w n1 --mem=100M -J trial", start=False, user="bob")
    cases = {
        "sray status --job tr": "sray status --job train ",
        "sray status --job od": "sray status --job od",
        "sray exec --node=": "sray exec --node=n2 ",
        "sray exec -n ": "sray exec -n n2 ",
        "sray exec -n n2 sbatc": "sray exec -n n2 sbatch ",
    }
    assert {typed: complete(typed) for typed in cases} == cases
