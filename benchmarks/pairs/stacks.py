"""The packages that envsolve plans and resolves for a repo, and an environment that holds them."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from envsolve.kb import Knowledge
from envsolve.locking.pip_engines import uv_for
from envsolve.locking.pip_request import request_for
from envsolve.locking.resolver import write_lines
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, versions_of
from envsolve.setup import restoring
from envsolve.solver.compat import restored_json

_OF_TORCH = (*FAMILY, "triton")


class Stack(NamedTuple):
    versions: dict[str, str]
    late: Sequence[str] = ()  # what uv cannot read: setup adds their dependencies afterwards


def resolved(plan: Plan) -> Stack:
    with tempfile.TemporaryDirectory() as scratch:
        solution = uv_for(plan, {}, "#", Path(scratch)).resolve(request_for(plan))
    late = solution.request.deferred
    return Stack(solution.versions | versions_of(late), late)


def environment(plan: Plan, stack: Stack, folder: Path) -> Path:
    """Return a Python with these versions. Each torch is installed once, and shared."""
    versions, packages = stack.versions, plan.recipe.packages
    pins = {name: f"{name}=={version}" for name, version in versions.items()}
    large = [pins.pop(n) for n in versions if n in _OF_TORCH or n.startswith(("nvidia-", "cuda-"))]
    venv, torch = (
        folder / f"py{plan.python}",
        folder / f"torch/{plan.toolchain.torch}-py{plan.python}",
    )
    if not venv.exists():
        _uv("venv", "--python", plan.python, venv)
    if not torch.exists():
        family = (*large, *packages.family)
        _uv("pip", "install", "--python", venv, "--no-deps", "--target", torch, *family)
    listed = _file(venv / "pins.txt", list(pins.values()))
    tools = _file(venv / "tools.txt", packages.build_constraints)
    _uv("pip", "sync", "--python", venv, "--build-constraints", tools, listed)
    if stack.late:
        options = ["--excludes", _file(venv / "torch.txt", FAMILY), "--python", str(venv)]
        options += ["--exclude-newer", str(packages.as_of)]
        _uv("pip", "install", *options, *map(name_of, stack.late))
    site = venv / "lib" / f"python{plan.python}" / "site-packages"
    (site / "torch.pth").write_text(str(torch))
    restoring.install(plan, venv, site, restored_json(plan.recipe.compat, Knowledge()), {})
    return venv / "bin" / "python"


def _file(path: Path, lines: Sequence[str]) -> str:
    write_lines(path, lines)
    return str(path)


def _uv(*words: str | Path) -> None:
    """Nothing is cached: all the releases of a sweep would take tens of GB."""
    env = os.environ | {"UV_NO_CACHE": "1", "UV_PYTHON_DOWNLOADS": "never"}
    subprocess.run([find_uv_bin(), "-q", *words], env=env, check=True)
