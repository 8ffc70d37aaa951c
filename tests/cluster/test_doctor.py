"""`sray doctor` passes a healthy site, and names each fault with its node and its fix."""

import re
import subprocess

import pytest
from lab import ACTIVATE

OLD_PLUGIN = """
    const char plugin_name[] = "ray", plugin_type[] = "spank";
    const unsigned plugin_version = 20 << 16 | 2 << 8 | 7;
"""

# Preloaded, it says that Ray's files are on NFS.
RAY_ON_NFS = """
    #include <string.h>
    #include <sys/syscall.h>
    #include <sys/vfs.h>
    #include <unistd.h>
    int statfs(const char *path, struct statfs *system) {
        int result = syscall(SYS_statfs, path, system);
        if (strstr(path, "/site-packages/ray/"))
            system->f_type = 0x6969;
        return result;
    }
"""


def entries(report, level):
    """The topic, text and fix of the report's entries of one level."""
    return re.findall(rf"^{level} +(\S+) +(.*)\n(?: +fix: (.*))?", report, re.MULTILINE)


@pytest.mark.parametrize("command", ["salloc", "srun"])
def test_a_healthy_allocation(lab, command):
    report = lab.run(f"{ACTIVATE}; {command} -Q -N2 --mem=1G sray doctor").stdout
    healthy = {topic: text for topic, text, _ in entries(report, "ok")}
    assert len(healthy) == len(report.splitlines()), report
    assert " ".join(healthy) == "Slurm plugin munge Ray limits /dev/shm temp spill directory"
    assert healthy["Ray"].startswith("n[1-2]: Ray 2.")
    assert healthy["directory"] == f"n[1-2]: {lab.home} is shared"
    assert not list(lab.home.glob(".sray-doctor*"))


def test_a_login_node_without_ray_and_with_low_limits(lab):
    # As root, whom the limit does not bind: alice's threads in other tests would count against it.
    limits = "ulimit -n 1024 -u 300 -v 8388608"
    done = lab.on("login", f"{limits}; cd /tmp; PATH=/usr/bin {lab.prefix}/bin/sray doctor")
    assert done.returncode == 1
    ((topic, text, fix),) = entries(done.stdout, "PROBLEM")
    assert topic == "Ray" and "No module named 'ray'" in text and "pip install" in fix

    warnings = entries(done.stdout, "warning")
    assert all(fix for _, _, fix in warnings)
    for expected in ("1024 open files", "300 threads", "8.0 GiB", "/tmp is on a local"):
        assert any(expected in text for _, text, _ in warnings), done.stdout


def test_fast_start_is_suggested_for_a_ray_on_a_network_file_system(lab):
    source, library = lab.write("nfs.c", RAY_ON_NFS), lab.home / "nfs.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True, umask=0o022)
    report = lab.run(f"{ACTIVATE}; LD_PRELOAD={library} sray doctor").stdout
    (fix,) = [fix for topic, _, fix in entries(report, "warning") if topic == "Ray"]
    assert "--ray-fast-start" in fix


def test_faults_of_one_node_are_found_from_the_login_node(make_lab):
    lab = make_lab(keys="spill=/var/tmp/spill/%u")
    job = lab.hold("-N2 --mem=4G", start=False)
    lab.on("n2", "mount -o remount,size=100M /dev/shm && mkdir /var/tmp/spill", check=True)
    hook = lab.prefix / "share/sray/hook"
    lab.on("n1", f"mount -t tmpfs none {hook}", check=True)
    for tool in ("sbatch", "eu-stack"):
        lab.on("n2", f"mount --bind /dev/null /usr/bin/{tool}", check=True)
    for host in ("login", "n1", "n2"):  # one name, three folders
        lab.on(host, "install -d -m 777 /tmp/work", check=True)

    done = lab.run(f"{ACTIVATE}; cd /tmp/work; sray doctor --job {job.id}", check=False)
    assert done.returncode == 1
    assert [entry[:2] for entry in entries(done.stdout, "PROBLEM")] == [
        ("spill", "n2: cannot write in /var/tmp/spill/alice: Permission denied")
    ]
    no_hook, shm, directory, sbatch, eu_stack = entries(done.stdout, "warning")
    assert no_hook[1].startswith("n1: ") and f"cannot read {hook}" in no_hook[1]
    assert no_hook[2] == "install sray again"
    assert sbatch[1].startswith("n2: sbatch is missing")
    assert eu_stack[1].startswith("n2: eu-stack is missing")
    assert shm[1].startswith("n2: /dev/shm has only 100")
    assert directory[1].startswith("n[1-2]: /tmp/work is not shared")

    foreign = lab.run(f"sray doctor --job {job.id}", user="bob", check=False)
    assert foreign.returncode != 0 and "alice" in foreign.stderr and not foreign.stdout


def test_faults_of_the_site(make_lab):
    lab = make_lab(nodes=1, CONF="JobRequeue=0")
    plugin, old = lab.prefix / "lib/slurm/spank_ray.so", lab.home / "old/spank_ray.so"
    source = lab.write("old/plugin.c", OLD_PLUGIN)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", old, source], check=True, umask=0o022)
    cases = [
        (f"optional {old}", "PROBLEM", "was built for Slurm 20.02, but this is "),
        ("optional /gone/spank_ray.so", "PROBLEM", "No such file or directory"),
        ("optional spank_ray.so", "PROBLEM", "Slurm does not load spank_ray.so"),
        (f"optional {plugin} ports=many", "PROBLEM", "ports="),
        ("", "warning", "does not name spank_ray.so"),
    ]
    for line, level, expected in cases:
        (lab.folder / "etc/plugstack.conf").write_text(line + "\n")
        report = lab.run("sray doctor", check=False).stdout
        (text,) = [text for topic, text, _ in entries(report, level) if topic == "plugin"]
        assert expected in text

    (lab.folder / "etc/plugstack.conf").write_text(f"optional {plugin} requeue=5m recover=on\n")
    for release, level, expected in (
        ("2.56.0", "PROBLEM", "recover=on"),
        ("9.0.0", "warning", "tested"),
    ):
        lab.write(f"{release}/ray.py", f"__version__ = '{release}'")
        report = lab.run(f"{ACTIVATE}; PYTHONPATH={release} sray doctor", check=False).stdout
        (text,) = [text for topic, text, _ in entries(report, level) if topic == "Ray"]
        assert expected in text and release in text
        assert "with JobRequeue=0" in report

    hidden = "unshare -m sh -c 'mount -t tmpfs none /run/munge; {}/bin/sray doctor'"
    report = lab.on("login", hidden.format(lab.prefix)).stdout
    assert {"Slurm", "munge"} <= {topic for topic, _, _ in entries(report, "PROBLEM")}
