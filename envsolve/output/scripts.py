"""What the scripts of both platforms are told about a plan."""

import posixpath

from envsolve.plan import Plan
from envsolve.steps.tools import fingerprint

# All that entering may change: leaving restores these, and the bare Python is given them.
_VARIABLES = """
PATH PYTHONHOME PYTHONPATH PYTHONNOUSERSITE VIRTUAL_ENV CONDA_PREFIX PIP_CONSTRAINT UV_CONSTRAINT
CC CXX LDSHARED LDCXXSHARED CONDA_BUILD_SYSROOT CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_ARGS CPATH
LIBRARY_PATH LD_LIBRARY_PATH TORCH_EXTENSIONS_DIR MAX_JOBS CUDA_HOME CUDA_PATH CUDACXX CUDAHOSTCXX
CUDAToolkit_ROOT PYTORCH_NVCC NVCC_CCBIN NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS CUDA_ROOT
CUDA_INC_PATH INCLUDE LIB MSSdk VSLANG CMAKE_GENERATOR
""".split()  # noqa: SIM905


def toolchain_line(plan: Plan) -> str:
    """What an environment cannot change without being made again."""
    parts = [plan.recipe.manager, "python", plan.python, "torch", plan.torch.version]
    parts += [plan.torch.cuda, plan.torch.source]
    parts += ["nvcc", plan.toolkit.version, plan.toolkit.source] if plan.toolkit else []
    # MSVC is not part of the environment, which therefore outlives a change of it.
    gcc = plan.compiler if plan.platform != "win-64" else None
    parts += [gcc.name, gcc.version] if gcc else []
    return " ".join(parts)


def identity(plan: Plan) -> str:
    """Of all that an environment is built for."""
    return fingerprint(toolchain_line(plan), plan.env, plan.digest)


def values(plan: Plan, repo: str) -> dict[str, object]:
    """`repo` is the way from the written folder to the repo."""
    return {
        "toolchain": toolchain_line(plan),
        "identity": identity(plan),
        "builds": bool(plan.recipe.installs or plan.recipe.jit or plan.recipe.jit_files),
        "variables": dict.fromkeys((*_VARIABLES, *plan.env)),
        "python_path": [posixpath.normpath(f"{repo}/{path}") for path in plan.recipe.python_path],
    }
