"""libcluster's manual says what its header does, and its examples compile."""

import re
import shlex
import subprocess

import pytest
from lab import ROOT
from test_manual import section

PAGES = sorted(page.name for page in (ROOT / "man").glob("cluster_*.3"))
HEADER = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "include/cluster.h").read_text())

# What the examples take for granted.
SETTING = """
    #include <cluster.h>
    #include <err.h>
    #include <errno.h>
    #include <math.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    cluster_t *cluster;
    cluster_opts_t *opts;
    cluster_nodes_t *nodes;
    cluster_actor_t index;
    cluster_future_t *future, **futures, *found, *mesh, *image, *object, *mean;
    cluster_fn load, find, simulate;
    const void *data;
    const char *path;
    size_t size, count, matrix_size;
    double key, frame, *matrix, *vectors, *products;
    void use(const void *, size_t);
"""


def compile_c(source):
    command = ["cc", "-std=c11", "-Wall", "-Werror", "-Wno-unused-function", "-fsyntax-only"]
    subprocess.run([*command, f"-I{ROOT}/include", "-xc", "-"], input=source, text=True, check=True)


def prototypes(page):
    """Each call's name, and its declaration."""
    synopsis = re.sub(r"\n\.Fa |\n\.Fc", " ", section(page, "SYNOPSIS"))
    for result, rest in re.findall(r"(?m)^\.Ft (.*)\n\.F[no] (.*)", synopsis):
        name, *parameters = shlex.split(rest)
        yield name, f"{result} {name}({', '.join(parameters)});"


def test_the_synopses_declare_what_the_header_does():
    declared = dict(prototype for page in PAGES for prototype in prototypes(page))
    assert set(declared) == set(re.findall(r"\b(cluster_\w+)\(", HEADER))
    compile_c("\n".join(["#include <cluster.h>", *declared.values()]))


def test_the_error_codes():
    listed = re.findall(r"\.It Dv (\w+)", section("cluster_error.3", "ERRORS"))
    assert listed == re.findall(r"(CLUSTER_E\w+) =", HEADER)


def test_the_variables():
    sources = "".join(path.read_text() for path in (ROOT / "lib/cluster").rglob("*.c"))
    read = set(re.findall(r'getenv\("((?!SLURM)\w+)"\)', sources))
    listed = re.findall(r"\.It Ev (\w+)", section("libcluster.7", "ENVIRONMENT"))
    assert set(listed) == read


@pytest.mark.parametrize("page", PAGES)
def test_the_example_compiles(page):
    block = re.search(r"(?s)\.Bd -literal\n(.*?)\.Ed", section(page, "EXAMPLES"))[1]
    code = block.replace("\\e", "\\")
    compile_c(SETTING + (code if code.startswith("static") else f"void example(void) {{{code}}}"))
