"""What the scripts of both platforms are told about a plan."""

import posixpath

from envsolve.model import runner
from envsolve.model.plan import Plan

# All that entering may change: leaving restores these, and the bare Python is given them.
_VARIABLES = """
PATH PYTHONHOME PYTHONPATH PYTHONNOUSERSITE VIRTUAL_ENV CONDA_PREFIX PIP_CONSTRAINT UV_CONSTRAINT
CC CXX LDSHARED LDCXXSHARED CONDA_BUILD_SYSROOT CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_ARGS CPATH
LIBRARY_PATH LD_LIBRARY_PATH TORCH_EXTENSIONS_DIR MAX_JOBS CUDA_HOME CUDA_PATH CUDACXX CUDAHOSTCXX
CUDAToolkit_ROOT PYTORCH_NVCC NVCC_CCBIN NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS CUDA_ROOT
CUDA_INC_PATH INCLUDE LIB MSSdk VSLANG CMAKE_GENERATOR
""".split()  # noqa: SIM905


def values(plan: Plan, repo: str) -> dict[str, object]:
    """`repo` is the way from the written folder to the repo."""
    return {
        "runner": runner,
        "libraries": [name + spec for name, spec in runner.LIBRARIES.items()],
        "toolchain": plan.toolchain_line(),
        "identity": plan.identity(),
        "builds": bool(plan.recipe.installs or plan.recipe.jit or plan.recipe.jit_files),
        "variables": dict.fromkeys((*_VARIABLES, *plan.env)),
        "python_path": [posixpath.normpath(f"{repo}/{path}") for path in plan.recipe.python_path],
    }
