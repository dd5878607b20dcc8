"""Leading TensorFlow to the environment's CUDA, which it looks for only on the loader's path."""

import ctypes
import glob
import os
import sys
import sysconfig
from typing import List

# Each after those that it links to.
NAMES = (
    "cudart",
    "nvJitLink",
    "cublasLt",
    "cublas",
    "cufft",
    "curand",
    "cusparse",
    "cusolver",
    "cudnn",
)
OF_SOME = ("nvJitLink", "cublasLt")  # older releases of CUDA lack these


def files(name: str) -> List[str]:
    """Those in NVIDIA's wheels, else conda's."""
    wheels = os.path.join(glob.escape(sysconfig.get_path("purelib")), "nvidia", "*", "lib")
    folders = (wheels, os.path.join(glob.escape(sys.prefix), "lib"))
    found = (glob.glob(os.path.join(folder, f"lib{name}.so.*")) for folder in folders)
    return sorted(next(filter(None, found), []))


def load() -> None:
    """A library that is loaded already answers a later dlopen of its name."""
    for name in NAMES if sys.platform == "linux" else ():
        for file in files(name)[:1]:
            try:
                ctypes.CDLL(file)
            except OSError:
                continue  # TensorFlow says which one it lacks
    nvcc = os.path.join(sysconfig.get_path("purelib"), "nvidia", "cuda_nvcc")
    flags = os.environ.get("XLA_FLAGS", "")
    if os.path.isdir(nvcc) and "cuda_data_dir" not in flags and " " not in nvcc:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_cuda_data_dir={nvcc}".strip()
        os.environ["PATH"] = os.pathsep.join(
            (os.environ.get("PATH", ""), os.path.join(nvcc, "bin"))
        )
