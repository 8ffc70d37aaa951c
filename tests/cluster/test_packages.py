"""Each way to install sray gives one that works once its source is gone."""

import collections
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from installed import check_c_program, check_main_job, check_pi, check_sleepers
from lab import ACTIVATE, ONE_MAKE_AT_A_TIME, PATIENCE, ROOT, public_folder

VERSION = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
RELEASE = f"sray-{VERSION}"


def output_of(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)) for path in found}


def packages(target, folder, source=ROOT):
    """Makes dist, deb or rpm, and returns the folder of what it made."""
    output_of("make", "-j2", target, f"BUILD={folder}", cwd=source)
    return folder / "packages"


def slurm_release():
    header = Path("/usr/include/slurm/slurm_version.h").read_text()
    major, minor, _ = bytes.fromhex(re.search(r"define SLURM_VERSION_NUMBER 0x(\w+)", header)[1])
    return f"{major}.{minor:02}"


def check_each_file_is_in_one_package(prefix, contents):
    """`contents` has the paths in each package, whose name is its key."""
    owners = collections.defaultdict(list)
    for package, paths in contents.items():
        for path in paths:
            path = re.sub(r"^\.?/usr/|\.gz$", "", path)
            owners[re.sub(r"^lib(64|/[^/]+-linux-[^/]+)/", "lib/", path)].append(package)
    installed = {path for path in files_in(prefix) if not path.endswith(".pyc")}
    assert {path: owners[path] for path in installed if len(owners[path]) != 1} == {}
    for path in installed:
        assert ("cluster" in path) == owners[path][0].startswith("libcluster"), path


def check_debs(prefix, folder):
    debs = {path.name.split("_")[0]: path for path in folder.glob("*.deb")}
    assert {"sray", "slurm-spank-ray", "libcluster0", "libcluster-dev"} <= set(debs)

    def field(package, name):
        return output_of("dpkg-deb", "--field", debs[package], name)

    def paths(deb):
        return [line.split()[5] for line in output_of("dpkg-deb", "--contents", deb).splitlines()]

    check_each_file_is_in_one_package(prefix, {name: paths(deb) for name, deb in debs.items()})
    needs = field("slurm-spank-ray", "Depends")
    assert f"(>= {slurm_release()})" in needs and f"(<< {slurm_release()}.999)" in needs
    assert "slurm" not in field("libcluster0", "Depends")
    assert "libibverbs1" in field("libcluster0", "Depends")
    assert "libibverbs1" in field("sray", "Depends") and "elfutils" in field("sray", "Recommends")


def test_uninstall_removes_what_install_put_and_no_more(prefix, tmp_path):
    settings = [f"PREFIX={prefix}", f"DESTDIR={tmp_path}/a b"]
    staged = Path(f"{tmp_path}/a b{prefix}")
    output_of(*ONE_MAKE_AT_A_TIME, "install", *settings)
    assert {"bin/sray", "lib/libcluster.so.0", "share/man/man1/sray.1"} < files_in(staged)
    fragment = (staged / "share/sray/ray.conf").read_text()
    assert fragment == f"optional {prefix}/lib/slurm/spank_ray.so\n"

    (staged / "lib/slurm/other.so").touch()
    output_of("make", "uninstall", *settings)
    assert files_in(staged) == {"lib/slurm/other.so"}


def test_the_archive_makes_itself_again(tmp_path):
    archive = packages("dist", tmp_path / "first") / f"{RELEASE}.tar.gz"
    with tarfile.open(archive) as members:
        names = members.getnames()
    assert {f"{RELEASE}/Makefile", f"{RELEASE}/include/cluster.h"} < set(names)
    assert not [name for name in names if re.search(r"/(\.git|build)(/|$)|\.(o|pyc)$", name)]

    output_of("tar", "-xf", archive, "-C", tmp_path)
    again = packages("dist", tmp_path / "second", tmp_path / RELEASE) / archive.name
    assert again.read_bytes() == archive.read_bytes()


@pytest.mark.slow
def test_the_debs_are_clean_and_tied_to_this_slurm(prefix, tmp_path):
    folder = packages("deb", tmp_path)
    check_debs(prefix, folder)
    output_of("lintian", "--fail-on", "error,warning", *folder.glob("*.changes"))


@pytest.mark.slow
def test_the_rpms_hold_all_that_install_puts(prefix, tmp_path):
    folder = packages("rpm", tmp_path)

    def query(flag, pattern):
        files = [path for path in folder.glob(pattern) if not path.name.endswith(".src.rpm")]
        return output_of("rpm", f"--dbpath={tmp_path}/db", "-qp", flag, *files).splitlines()

    names = ("sray", "slurm-spank-ray", "libcluster", "libcluster-devel")
    contents = {name: query("--list", f"{name}-{VERSION}*.rpm") for name in names}
    check_each_file_is_in_one_package(prefix, contents)
    for name in ("sray", "libcluster"):
        assert "libibverbs.so.1" in "".join(query("--requires", f"{name}-{VERSION}*.rpm"))
    assert query("--recommends", f"sray-{VERSION}*.rpm") == ["elfutils"]
    assert ".so" not in "".join(query("--provides", f"sray-{VERSION}*.rpm"))
    needs = query("--requires", f"slurm-spank-ray-{VERSION}*.rpm")
    assert {f"slurm >= {slurm_release()}", f"slurm < {slurm_release()}.999"} < set(needs)


@pytest.mark.slow
def test_installed_from_the_debs():
    script = """
        make -j2 deb
        apt-get -qq install "$BUILD"/packages/*.deb
        rm -r "$BUILD"
        mkdir -p /etc/slurm/plugstack.conf.d
        ln -s /usr/share/sray/ray.conf /etc/slurm/plugstack.conf.d/
        python -B -m pytest -c tests/pytest.ini tests/cluster/installed.py
    """
    assert "1 passed, 0 failed, 0 skipped" in output_of("scripts/trixie", "sh", "-ec", script)


@pytest.mark.slow
class TestElsewhere:
    @pytest.fixture
    def prefix(self):
        """Empty, in place of the checkout's own install."""
        with public_folder() as folder:
            yield folder

    def test_installed_from_a_clone(self, prefix, make_lab, tmp_path):
        output_of("git", "clone", "--quiet", ROOT.as_uri(), tmp_path / "clone")
        output_of("make", "-j2", cwd=tmp_path / "clone")
        output_of("make", "install", f"PREFIX={prefix}", cwd=tmp_path / "clone")
        shutil.rmtree(tmp_path / "clone")

        lab = make_lab()
        check_main_job(lab)
        check_c_program(lab)

    def test_installed_at_home_with_no_root(self, make_lab, tmp_path):
        lab = make_lab(plugin=None)
        shutil.copy(packages("dist", tmp_path) / f"{RELEASE}.tar.gz", lab.home)
        lab.run(
            f"tar -xf {RELEASE}.tar.gz && make -j2 -C {RELEASE} install PREFIX=~/.local"
            f" && rm -r {RELEASE}",
            timeout=3 * PATIENCE,
        )
        lab.prefix = lab.home / ".local"

        body = f"{ACTIVATE}; sray run python examples/sleepers.py"
        check_sleepers(lab.sbatch("-N2 -c2", body).succeed())
        body = f"""
            {ACTIVATE}
            cc examples/c/monte_carlo.c $(pkg-config --cflags --libs cluster) -o pi && sray run ./pi
        """
        check_pi(lab.sbatch("-N2 -c2", body).succeed())
