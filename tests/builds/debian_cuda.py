"""CUDA 11.8 from Debian 12's non-free packages, unpacked into a folder without installing them.

Neither PyPI nor conda-forge has an nvcc 11, so this is how that route is tested.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from tests import debian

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


def unpack(home):
    """Make `home` a CUDA_HOME, unless it is one already."""
    if (home / "bin" / "nvcc.profile").exists():
        return home
    shutil.rmtree(home, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        debian.unpack("bookworm main non-free", PACKAGES, work)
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
