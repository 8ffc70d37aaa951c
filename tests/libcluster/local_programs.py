"""Building programs against an installed libcluster, and running them with no Slurm and no Ray."""

import subprocess

from lab import PATIENCE

ENVIRONMENT = {"PATH": "/usr/bin:/bin"}


def run(*command, status=0, cwd=None, input="", **variables):
    done = subprocess.run(
        command,
        env={**ENVIRONMENT, **variables},
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def build(prefix, source, *compiler):
    program = prefix / source.stem
    search = str(prefix / "lib/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "cluster", PKG_CONFIG_PATH=search).stdout
    strict = ["-O2", "-Wall", "-Wextra", "-Werror"]
    run(*(compiler or ["cc"]), source, *strict, *flags.split(), "-o", program, cwd=prefix)
    return program
