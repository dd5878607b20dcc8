"""CUDA 11.8 from Debian 12's non-free packages, unpacked into a folder without installing them.

Neither PyPI nor conda-forge has an nvcc 11, so this is how that route is tested.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = [
    "nvidia-cuda-toolkit",
    "nvidia-cuda-dev",
    "libcudart11.0",
    "libnvvm4",
    "libcu++-dev",
    "libcub-dev",
    "libthrust-dev",
]
PROFILE = """TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib64:
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64"
"""


def download(work):
    """Fetch the packages from the machine's own Debian mirror, leaving apt's state alone."""
    targets = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    mirror = re.search(r"^(\S+) bookworm$", subprocess.check_output(targets, text=True), re.M)
    assert mirror, "this test needs Debian 12"
    (work / "lists" / "partial").mkdir(parents=True)
    (work / "sources.list").write_text(f"deb {mirror[1]} bookworm main non-free\n")
    apt = [
        *("apt-get", "-qq", f"-oDir::Etc::SourceList={work / 'sources.list'}"),
        *("-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={work / 'lists'}"),
        f"-oDir::Cache={work}",
    ]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *PACKAGES], check=True, cwd=work)


def unpack(home):
    """Make `home` a CUDA_HOME, unless it is one already."""
    if (home / "bin" / "nvcc.profile").exists():
        return home
    shutil.rmtree(home, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        download(work)
        for package in work.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, work], check=True)
        usr = work / "usr"
        private, libraries = usr / "lib/nvidia-cuda-toolkit", usr / "lib/x86_64-linux-gnu"
        shutil.copytree(usr / "include", home / "include")
        shutil.copytree(private / "libdevice", home / "nvvm/libdevice")
        shutil.copytree(private / "bin/crt", home / "bin/crt")
        for name in ("nvvm/bin", "lib64"):
            (home / name).mkdir()
        shutil.copy(private / "bin/cicc", home / "nvvm/bin")
        shutil.copy(private / "bin/nvcc", home / "bin")
        for name in ("cudafe++", "ptxas", "fatbinary", "nvlink"):
            shutil.copy(usr / "bin" / name, home / "bin")
        for pattern in ("libcudart*", "libcudadevrt*", "libnvvm*"):
            for library in libraries.glob(pattern):
                shutil.copy(library, home / "lib64", follow_symlinks=False)
    (home / "bin" / "nvcc.profile").write_text(PROFILE)
    return home


if __name__ == "__main__":
    print(unpack(Path(sys.argv[1]).resolve()))
