"""A Slurm with pyxis and an image for it. The real pyxis and enroot are used where they are
installed; SRAY_TEST_PYXIS can name the plugin. Elsewhere there are only the stand-ins."""

import contextlib
import glob
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from lab import ROOT, VENV, public_folder

STAND_IN = ROOT / "tests/cluster/stand_in"
USUAL_PLACES = "/usr/lib/*/slurm*/spank_pyxis.so", "/usr/*/lib/slurm/spank_pyxis.so"
VARIABLES = f"PATH={VENV}/bin:/usr/bin\nFROM_IMAGE=yes\nSHADOWED=image\nPYTHONPATH=/opt/modules\n"


def make_tree(image):
    """It borrows Python and Ray from the host, and has neither sray nor a home folder."""
    for folder in "etc", "usr", "opt/modules", "root":
        (image / folder).mkdir(parents=True)
    for name in "bin", "sbin", "lib", "lib64":
        (image / name).symlink_to(f"usr/{name}")
    borrowed = ["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/etc/alternatives", str(VENV)]
    lines = (f"{path} {path} none x-create=dir,rbind\n" for path in borrowed if Path(path).exists())
    (image / "etc/fstab").write_text("".join(lines))
    (image / "etc/environment").write_text(VARIABLES)
    (image / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (image / "etc/group").write_text("root:x:0:\n")
    (image / "opt/modules/only_in_image.py").write_text("")
    subprocess.run(["chmod", "-R", "a+rX", image], check=True)


def find_real():
    found = [os.environ.get("SRAY_TEST_PYXIS"), *(p for at in USUAL_PLACES for p in glob.glob(at))]
    plugin, enroot = next(filter(None, found), None), shutil.which("enroot")
    if not (plugin and enroot and shutil.which("mksquashfs")):
        pytest.skip("pyxis, enroot and mksquashfs are not installed")
    return plugin, enroot


class Pyxis:
    def __init__(self, folder, is_real):
        self.folder, self.is_real = folder, is_real
        self.image = folder / "tree"
        make_tree(self.image)
        (folder / "bin").mkdir(mode=0o755)
        if is_real:
            self.line, enroot = find_real()
            self.image = folder / "image.sqsh"
            pack = ["mksquashfs", folder / "tree", self.image, "-quiet", "-no-progress"]
            subprocess.run(pack, check=True, umask=0o022)
            for program in glob.glob(f"{enroot}*"):
                (folder / "bin" / Path(program).name).symlink_to(program)
        else:
            shutil.copy(STAND_IN / "enroot", folder / "bin")
            build = ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", STAND_IN / "pyxis.c"]
            subprocess.run([*build, "-o", folder / "pyxis.so"], check=True, umask=0o022)
            self.line = f"{folder}/pyxis.so {folder}/bin/enroot"

    def plugstack(self, prefix, first=False):
        lines = [f"required {prefix}/lib/slurm/spank_ray.so", f"required {self.line}"]
        return "\n".join(reversed(lines) if first else lines)

    def install(self, lab):
        script = f"""
            mount --bind {self.folder}/bin /usr/local/bin
            install -d /run/pyxis
            install -d -m 1777 /run/enroot .local .local/share .cache
            mount --bind /run/enroot .local/share
        """
        for node in lab.nodes:
            lab.on(node, script, check=True)

    def containers(self, lab):
        listing = "ls -d /var/tmp/root.* /run/enroot/enroot/*"
        return [name for node in lab.nodes for name in lab.on(node, listing).stdout.split()]


@contextlib.contextmanager
def prepared(is_real):
    with public_folder() as folder:
        yield Pyxis(folder, is_real)
