"""The two ways of making an environment: conda, and a venv of an installed Python."""

import ast
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import stopped
from envsolve.model.files import write_atomic
from envsolve.model.pinned import conda_pins, conda_pins_with_channels
from envsolve.model.plan import Plan
from envsolve.setup.context import lock_file, python_in

_LIST_SITES = """import sys
for folder in sys.path:
    if folder.endswith("-packages"):
        print(ascii(folder))"""
_SCRIPT = """#!{python}
import importlib, sys
if __name__ == "__main__":
    sys.exit(importlib.import_module("{module}").{function}())
"""


class Conda:
    """`folder` may hold a lock. `fallback` is the command for a machine that has no conda."""

    def __init__(self, plan: Plan, folder: Path | None, fallback: Sequence[str]) -> None:
        self._plan, self._fallback = plan, fallback
        self._channels = ["--override-channels"]
        for channel in plan.recipe.channels:
            self._channels += ["--channel", channel]
        lock = folder and lock_file(plan, folder, "conda-explicit.lock")
        self._packages = ["--file", str(lock)] if lock else list(plan.recipe.conda)
        self._pins = () if lock else conda_pins_with_channels(plan)
        asked = os.fsencode(" ".join([*self._channels, *self._packages]) + "\n")
        self.digest = hashlib.sha256(asked + (lock.read_bytes() if lock else b"")).hexdigest()

    def lacks_pins(self, prefix: Path) -> bool:
        return bool(self._pins) and not set(conda_pins(self._plan)) <= set(conda_packages(prefix))

    def command(self) -> Sequence[str]:
        found = next(_condas(windows=self._plan.platform == "win-64"), None)
        if not (found or self._fallback):
            raise EnvsolveError(
                "none of conda, mamba and micromamba is on PATH. Run envsolve install, which needs "
                "none, or install one (https://conda-forge.org/download/)."
            )
        return [found] if found else self._fallback

    def run(self, action: str, prefix: Path) -> None:
        command, env = self.command(), dict(os.environ)
        env.update(CONDA_CHANNEL_PRIORITY="flexible", MAMBA_CHANNEL_PRIORITY="flexible")
        recipe, tools = self._plan.recipe, self._plan.toolchain
        # The GPU may be in another machine, whose driver is newer than this one's.
        if recipe.cuda_virtual or any(spec.startswith("cuda") for spec in recipe.conda):
            env["CONDA_OVERRIDE_CUDA"] = recipe.cuda_virtual or tools.cuda or tools.torch_cuda
        if self._plan.platform == "win-64":  # its OpenSSL, as conda.bat would
            libraries = Path(command[0]).parents[1] / "Library/bin"
            env["PATH"] = f"{libraries}{os.pathsep}{env.get('PATH', '')}"
        words = [*command, action, "--yes", "--prefix", prefix, *self._channels]
        if self._pins and not programs.run([*words, *self._pins], env=env):
            return
        if self._pins:
            events.warn("conda cannot install the pinned packages here, so it chooses others.")
        if programs.run([*words, *self._packages], env=env):
            message = f"{command[-1]} could not make the environment; see above."
            raise stopped("environment", "conda", message)


def has_conda(plan: Plan) -> bool:
    return any(_condas(windows=plan.platform == "win-64"))


def conda_packages(prefix: Path) -> list[str]:
    """Return what conda has installed, each as `name=version=build`."""
    return sorted(
        "=".join(file.stem.rsplit("-", 2)) for file in prefix.glob("conda-meta/*-*-*.json")
    )


def _condas(*, windows: bool) -> Iterator[str]:
    """The programs that are there, the user's choice first."""
    exe, asked = ".exe" if windows else "", os.environ.get("ENVSOLVE_CONDA", "")
    names = [asked, *(name + exe for name in ("micromamba", "mamba", "conda"))]
    names += [os.environ.get(name, "") for name in ("MAMBA_EXE", "CONDA_EXE")]
    if windows:  # their installers leave them off PATH
        names.append("conda.bat")
        for home in map(os.environ.get, ("USERPROFILE", "LOCALAPPDATA", "PROGRAMDATA")):
            for name in ("miniforge3", "miniconda3", "anaconda3") if home else ():
                names.append(f"{home}/{name}/Scripts/conda.exe")
    for found in filter(None, map(shutil.which, filter(None, names))):
        # A .bat would hand the specs to cmd.exe, for which < and > are redirections.
        if not found.lower().endswith(".bat"):
            yield os.path.abspath(found)
        elif (beside := Path(found).parents[1] / "Scripts/conda.exe").is_file():
            yield str(beside)


def base_python(plan: Plan) -> str:
    found = shutil.which(plan.recipe.system_python) or shutil.which(f"python{plan.python}")
    if not found:
        raise EnvsolveError(f"Python {plan.python} is not installed. Run envsolve resolve again.")
    return found


def make_venv(plan: Plan, prefix: Path) -> None:
    """Over an installed framework, the venv sees the installed packages and changes none."""
    base, windows = base_python(plan), plan.platform == "win-64"
    shares = plan.shares_system
    options = ["--without-pip"] if shares and not windows else []
    if programs.run([base, "-I", "-m", "venv", *options, prefix]):
        raise EnvsolveError(f"{base} could not make a venv; see above.")
    if not shares:
        return
    sites = programs.capture([base, "-c", _LIST_SITES], cwd=Path(prefix.anchor))
    if sites.code:
        raise EnvsolveError(f"{base} does not start: {sites.stderr.strip()}")
    site = prefix / ("Lib" if windows else f"lib/python{plan.python}") / "site-packages"
    folders = sites.stdout.splitlines()
    lines = "".join(f"import site; site.addsitedir({folder})\n" for folder in folders)
    write_atomic(site / "envsolve-system.pth", lines.encode())
    if options:
        python = python_in(prefix, plan)
        if programs.capture([python, "-I", "-m", "pip", "--version"]).code:
            programs.run([python, "-I", "-m", "ensurepip"])
        _write_scripts(python, [*map(ast.literal_eval, folders), str(site)])


def _write_scripts(python: Path, sites: list[str]) -> None:
    """Else `pip` and `torchrun` would be the machine's, and would work outside the environment."""
    from importlib import metadata

    for package in reversed(list(metadata.distributions(path=sites))):
        for point in package.entry_points.select(group="console_scripts"):
            if point.attr and re.fullmatch(r"\w[\w.-]*", point.name) and point.name != "python":
                text = _SCRIPT.format(python=python, module=point.module, function=point.attr)
                write_atomic(python.with_name(point.name), os.fsencode(text), executable=True)
