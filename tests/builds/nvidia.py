"""NVIDIA's labels and installer for CUDA 11, to be served on loopback.

Debian's CUDA 11.8 is the only one to be had, so each release is that, with an nvcc that names
another. The packages and folders are those of the release.
"""

import io
import tarfile
from fnmatch import fnmatch

NVCC = ("bin/*", "nvvm/*", "include/crt/*")
CCCL = ("include/cub/*", "include/cuda/*", "include/thrust/*", "include/nv/*")
LIBRARIES = {
    "libcublas": "11.11.3.6",
    "libcusparse": "11.7.5.86",
    "libcusolver": "11.4.1.48",
    "libcurand": "10.3.0.86",
}
# Each file goes to the first package with a pattern for it.
UNSPLIT = {
    "cuda-nvcc": NVCC,
    "cuda-thrust": CCCL,
    **{name: (f"include/{name[3:]}*",) for name in LIBRARIES},
    "cuda-cudart": ("lib/libcuda*", "include/*"),
}
SPLIT = {
    "cuda-nvcc": NVCC,
    "cuda-cccl": CCCL,
    **{f"{name}-dev": (f"include/{name[3:]}*",) for name in LIBRARIES},
    "cuda-cudart": ("lib/libcudart.so.*",),
    "cuda-cudart-dev": ("lib/libcuda*", "include/*"),
    "cuda-driver-dev": (),
    **dict.fromkeys(LIBRARIES, ()),
}
LABELS = {
    "11.3.1": UNSPLIT,
    "11.4.4": UNSPLIT,
    "11.5.1": UNSPLIT,
    "11.6.2": SPLIT,
    "11.7.1": SPLIT,
    "11.8.0": SPLIT,
}
RUNFILE = "compute/cuda/11.1.1/local_installers/cuda_11.1.1_455.32.00_linux.run"
UNPACKING = b"""#!/bin/sh
for word; do case $word in --toolkitpath=*) to=${word#*=} ;; esac; done
tail -n +5 "$0" | tar -x -C "$to"
exit
"""


def files_of(home, cuda):
    """{path in a CUDA_HOME: file}"""
    found = {str(path.relative_to(home)): path for path in home.rglob("*") if not path.is_dir()}
    nvcc = home.with_name(f"nvcc-{cuda}")
    said = f"release {cuda}, V{cuda}.89".encode()
    nvcc.write_bytes(found["bin/nvcc"].read_bytes().replace(b"release 11.8, V11.8.89", said))
    nvcc.chmod(0o755)
    return found | {"bin/nvcc": nvcc}


def fill_label(nvidia, home, label):
    """conda has `lib`, where nvcc's own profile goes on looking in `lib64`."""
    channel, cuda = f"nvidia/label/cuda-{label}", label[:-2]
    files = {}
    for name, file in files_of(home, cuda).items():
        moved = name.replace("lib64/libnvvm", "nvvm/lib64/libnvvm")
        files[moved.replace("lib64/libcuda", "lib/libcuda")] = file
    for name, patterns in LABELS[label].items():
        own = [path for path in files if any(fnmatch(path, pattern) for pattern in patterns)]
        version = LIBRARIES.get(name.removesuffix("-dev"), f"{cuda}.89")
        nvidia.conda(channel, name, version, {path: files.pop(path) for path in own})
    nvidia.conda(channel, "cuda-toolkit", label, depends=LABELS[label])


def write_installer(nvidia, home):
    """What conda-forge's cudatoolkit-dev 11.1 downloads and runs."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, file in files_of(home, "11.1").items():
            archive.add(file, name)
    (nvidia.root / RUNFILE).parent.mkdir(parents=True, exist_ok=True)
    (nvidia.root / RUNFILE).write_bytes(UNPACKING + packed.getvalue())
