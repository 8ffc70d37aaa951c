"""The manual says what the code does: its options, keys, subcommands, variables and fields."""

import json
import re
import subprocess

import pytest
from lab import ROOT, VENV


def section(page, title):
    text = (ROOT / "man" / page).read_text()
    return re.search(rf"^\.S[hs] {title}\n(.*?)(?=^\.Sh |\Z)", text, re.S | re.M)[1]


def items(text):
    """The keywords that the items of a list define."""
    lines = "\n".join(re.findall(r"^\.It (.*)", text, re.M))
    return set(re.findall(r"(?:^|, )Cm ([a-z-]+)", lines, re.M))


def options(scope):
    return set(re.findall(rf'"([a-z-]+)", {scope},', (ROOT / "spank/options.c").read_text()))


def test_options_and_keys():
    assert items(section("sray.1", "OPTIONS")) == options("SCOPE_USER")
    assert items(section("spank_ray.8", "KEYS")) == options("SCOPE_SITE")
    assert set(re.findall(r"-ray-([a-z]+)", section("sray.1", "SYNOPSIS"))) == options(
        "SCOPE_WAY_IN"
    )


def test_subcommands(prefix):
    listed = subprocess.check_output([prefix / "bin/sray", "--help"], text=True)
    assert items(section("sray.1", "SUBCOMMANDS")) == set(re.findall(r"^  (\w+)", listed, re.M))


def test_variables_that_are_not_copied():
    files = "ray/environment.c", "slurm/job_variables.c"
    source = "".join((ROOT / "lib/sray" / name).read_text() for name in files)
    shown = re.findall(r"^\.Bd.*?\n(.*?)^\.Ed", section("sray.1", "ENVIRONMENT"), re.S | re.M)
    for name, block in zip(("never_copied", "from_node", "of_job"), shown):
        table = re.search(rf"{name}\[\] = {{(.*?)}};", source, re.S)[1]
        assert set(block.split()) == set(re.findall(r'"(.*?)"', table))
    assert len(shown) == 3


def test_the_commands_variables_and_the_json_fields(lab):
    body = "env -0 > env; sray scale --min 1 -- --hold >/dev/null; sray status --json"
    status = json.loads(lab.sbatch("--ray-cluster", body).succeed())
    given = {entry.split("=")[0] for entry in (lab.home / "env").read_text().split("\0")}
    promised = set(re.findall(r"Ev (\w+)(?: ,)?$", section("sray.1", "ENVIRONMENT"), re.M))
    assert len(promised) > 10 and promised <= given

    fields = re.findall(r"^\.(?:It )?Li (.*)", section("sray.1", "JSON"), re.M)
    assert set(re.findall(r"\w+", " ".join(fields))) == {
        *status,
        *status["ports"],
        *status["nodes"][0],
        *status["pools"][0],
        *status["pools"][0]["jobs"][0],
    }


def test_the_readmes_c_program(lab):
    lab.write("square.c", re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    build = "cc -Wall -Werror square.c $(pkg-config --cflags --libs cluster)"
    assert lab.run(f"{build} && ./a.out").stdout == "1 4 9\n"


def job_scripts():
    """The first of the README, of sray(1) and of sray(7)."""
    diff = re.search(r"```diff\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    yield "".join(line[1:] for line in diff.splitlines(True) if not line.startswith("-"))
    for page, title in ("sray.1", "EXAMPLES"), ("sray.7", "DESCRIPTION"):
        yield re.search(r"^\.Bd.*?\n(.*?)^\.Ed", section(page, title), re.S | re.M)[1]


@pytest.mark.slow
def test_the_job_scripts(make_lab):
    lab = make_lab(MEM="66000")
    lab.run(f"ln -s {VENV} venv; cp probe.py train.py")
    for script in job_scripts():
        lab.write("manual.sh", f"#!/bin/bash\n{script}")
        job = lab.submit("--ray-object-store=100M --ray-dashboard=off manual.sh")
        assert [node["CPU"] for node in job.result()["nodes"]] == [16, 16]
