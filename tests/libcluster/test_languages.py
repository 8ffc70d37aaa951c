"""The examples in C++ and Fortran, through CMake; a library in Python; and a sweep of programs."""

import re
import shutil
import sys

import pytest
from lab import ROOT
from local_programs import build, run

MODULE = (ROOT / "include/cluster.f90").read_text()
HEADER = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "include/cluster.h").read_text())


def cmake(prefix, example, folder):
    run("cmake", "-S", ROOT / "examples" / example, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


def test_an_exception_fails_its_item_once_and_streams_arrive(prefix, tmp_path):
    cmake(prefix, "cpp", tmp_path)
    done = run(tmp_path / "roots")
    assert sorted(done.stdout.splitlines()) == [
        *(f"taking the root of {x}" for x in [-1, 16, 4, 9]),
        *(f"the root of {x * x} is {x}" for x in [4, 2, 3]),
    ]
    assert re.match(r"item 2: task 'root' failed on \S+: it threw an exception\n", done.stderr)
    assert "std::domain_error" in done.stderr and "a negative number has no root" in done.stderr
    assert "::root(cluster_task*, void const*, unsigned long) (roots+" in done.stderr


def test_fortran_s_buffered_output_arrives_from_an_installation_that_was_moved(prefix, tmp_path):
    moved = shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    cmake(moved, "fortran", tmp_path / "build")
    assert f"{moved}/include/cluster.f90" in run("grep", "-rh", "cluster.f90", tmp_path).stdout
    run("sh", "-c", "build/pendulum | cat >piped; build/pendulum >file", cwd=tmp_path)
    for name in "piped", "file":
        output = (tmp_path / name).read_text()
        assert output.count("swinging") == 4 and " 90.0 degrees: 1.1803\n" in output


def test_the_fortran_module_is_standard_and_has_what_the_header_has(prefix, tmp_path):
    strict = "-std=f2018", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"
    run("gfortran", *strict, prefix / "include/cluster.f90", cwd=tmp_path)

    def arities(text, pattern):
        calls = re.findall(pattern, re.sub(r"\(\*\w+\)\([^)]*\)", "", text))
        return {name: words.count(",") + (words not in ("", "void")) for name, words in calls}

    assert arities(MODULE, r"(cluster_\w+)\(([^()]*)\)[ &\n]+bind") == arities(
        HEADER, r"(cluster_\w+)\(([^()]*)\);"
    )
    codes = r"CLUSTER_E\w+ = -\d+"
    assert re.findall(codes, MODULE) == re.findall(codes, HEADER)


@pytest.mark.parametrize("wrapper", ["", "sh -c '\"$@\"; true' sh"])
def test_workers_of_a_library_in_python_do_not_run_the_script(prefix, tmp_path, wrapper):
    library = build(prefix, ROOT / "examples/plugin/primes.c", "cc", "-shared", "-fPIC")
    shutil.copy(library, tmp_path / "libprimes.so")
    script = (ROOT / "examples/plugin/primes.py").read_text()
    script += "import os; os.chdir('/'); print(library.count_primes(100))\n"
    (tmp_path / "script.py").write_text(script)
    for words in ["script.py"], []:
        done = run(sys.executable, *words, input=script, cwd=tmp_path, CLUSTER_WRAPPER=wrapper)
        assert done.stdout == "the script starts\n78498 primes\n25\n"


def test_the_sweep_over_a_program(prefix):
    program = build(prefix, ROOT / "examples/c/run_programs.c")
    done = run(program, "expr", "12", "/", input="3\n0\n4\r\n6", status=1)
    assert sorted(done.stdout.split()) == ["2", "3", "4"]
    assert re.search(r"0: task .* expr exited with status 2;.*\nexpr: division by", done.stderr)
