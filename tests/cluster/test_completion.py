"""Bash completes sray's commands, options and values, when Tab is pressed in a real terminal."""

import os
import pty
import re
import select
import subprocess

import pytest
from lab import PATIENCE

# Ctrl-T prints the line as it stands, between marks that its echo does not have. Completion gives
# a cluster 3 s to answer, which is too little on a busy machine.
BASHRC = r"""
    . {prefix}/share/bash-completion/completions/sray
    timeout() {{ command timeout {patience} "${{@:2}}"; }}
    bind -x '"\C-t": printf "%s%s%s\n" "<<" "$READLINE_LINE" ">>"; READLINE_LINE='
    echo ready
"""


@pytest.fixture(scope="module")
def complete(module_lab):
    """Types text and a Tab, and returns the line that results."""
    lab = module_lab
    lab.write("bashrc", BASHRC.format(prefix=lab.prefix, patience=PATIENCE))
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
        "sray run --fast": "sray run --fast-start",
        "sray run --fast-start=of": "sray run --fast-start=off ",
        "sray run --fast-start sbatc": "sray run --fast-start sbatch ",
        "sray run --fast-start=on sbatc": "sray run --fast-start=on sbatch ",
        "sray run --fast-start --dry": "sray run --fast-start --dry-run ",
        "sray run --launcher=sbatc": "sray run --launcher=sbatch ",
        "sray run --requeue=o": "sray run --requeue=off ",
        "sray run --shrink-after=n": "sray run --shrink-after=never ",
        "sray run --shrink-after=": "sray run --shrink-after=",
        "sray run --start-timeout=n": "sray run --start-timeout=n",
        "sray report -o setup-f": "sray report -o setup-file.sh ",
        "sray drain n2 --dead": "sray drain n2 --deadline=",
        "sray scale --max 2 -- --mi": "sray scale --max 2 -- --mi",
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


def test_every_command_and_option_of_the_help(lab, complete):
    commands = re.findall(r"^  ([a-z]+) ", lab.run("sray --help").stdout, re.MULTILINE)
    cases = {f"sray {command}": f"sray {command} " for command in commands}
    for command in commands:
        text = lab.run(f"sray {command} --help").stdout
        for option, sign in re.findall(r"^ +(?:-\w, )?(--[\w-]+)(=?)", text, re.MULTILINE):
            cases[f"sray {command} {option}"] = f"sray {command} {option}{sign or ' '}"
    del cases["sray run --fast-start"]  # it may stand with or without a value
    assert "sray scale --name" in cases
    assert {typed: complete(typed) for typed in cases} == cases


def test_pools_are_those_of_the_named_cluster(lab, complete):
    job = lab.hold("-N1 --mem=1G --ray-cluster --ray-max-nodes=2", start=False)
    lab.run(f"sray scale --job {job.id} --name large --max 1 -- -c2 --mem=1G")
    cases = {
        f"sray scale --job={job.id} --name=l": f"sray scale --job={job.id} --name=large ",
        f"sray scale -j {job.id} --name d": f"sray scale -j {job.id} --name default ",
        "sray scale --name=l": "sray scale --name=l",
        f"sray drain {job.id}": f"sray drain {job.id} ",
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
        "sray stack --node n": "sray stack --node n2 ",
        "sray drain --deadline=5m n": "sray drain --deadline=5m n2 ",
        "sray drain n2 n": "sray drain n2 n",
        "sray forward n": "sray forward n2:",
        "sray forward n2:8000 spill-fo": "sray forward n2:8000 spill-folder/",
    }
    assert {typed: complete(typed) for typed in cases} == cases
