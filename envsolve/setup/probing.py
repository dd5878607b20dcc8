"""Putting the probe into an environment, and starting the parts of it that run the repo's code."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from envsolve.model import restored
from envsolve.model.programs import Output
from envsolve.model.project.builds import is_planned
from envsolve.model.project.reach import Start
from envsolve.probe import bytecode
from envsolve.probe.files import write_atomic
from envsolve.probe.shim import caching
from envsolve.setup.context import Setup

# So that libraries neither try the network again and again, nor wait at a window.
_OFFLINE = {
    "MPLBACKEND": "Agg",
    "HF_HUB_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}
_OURS = ("ENVSOLVE_", "PYTHON", "LD_", "TORCH_EXTENSIONS_DIR", "TMP", "HOME")


def _write_modules(folder: Path, modules: Iterable[tuple[str, bytes]]) -> None:
    """Write those that differ. Bytecode is dated in whole seconds, so theirs is removed."""
    for name, data in modules:
        path = folder / name
        if not path.is_file() or path.read_bytes() != data:
            write_atomic(path, data)
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)


def install(setup: Setup) -> None:
    _write_modules(setup.probe, restored.probe_files())


def install_inside(setup: Setup) -> None:
    setup.add_to_site("inside", "00-envsolve-inside.pth", "import _envsolve_inside")


def command(setup: Setup, module: str, *options: str) -> list[object]:
    """The words that call a module's `main` with those that follow. `options` are Python's."""
    return [setup.python, *options, setup.probe / "launch.py", module]


def described(setup: Setup, start: Start) -> dict[str, object]:
    """A start as the probe takes it: with whole paths, and without the variables that would choose
    another toolchain or GPU, or undo the confinement."""

    def is_given(name: str, value: str) -> bool:
        ours = name in _OFFLINE or name in setup.plan.env or name.startswith(_OURS)
        return not (ours or is_planned(name, value))

    repo = str(setup.repo)
    arguments = [word.replace("{repo}", repo) for word in start.arguments]
    env = [(n, value.replace("{repo}", repo)) for n, value in start.env if is_given(n, value)]
    return asdict(start) | {"arguments": arguments, "env": env}


def run_confined(
    setup: Setup,
    module: str,
    words: Sequence[object],
    output: Output,
    writable: Iterable[object] = (),
    env: Mapping[str, str] | None = None,
) -> bool:
    """Run a module of the probe, and return whether it succeeded.

    It can change `writable`, the JIT folder and the compiler's cache, and nothing else.
    """
    from envsolve.probe.confinement import confined

    variables = {**setup.variables, **_OFFLINE, **(env or {})}
    variables[bytecode.SHARED] = str(bytecode.shared_folder())
    folders = list(writable)
    if variables.get("TORCH_EXTENSIONS_DIR"):
        folders.append(variables["TORCH_EXTENSIONS_DIR"])
    if "CXX" in variables:
        folders.append(caching.folder())
    for notes in filter(None, map(variables.get, ("ENVSOLVE_PROGRESS", "ENVSOLVE_NOTES"))):
        folders.append(os.path.dirname(notes))
    with tempfile.TemporaryDirectory() as compiled:
        inner = [*command(setup, "bytecode"), compiled, module, *words]
        outer = confined(inner, [compiled, *folders], [setup.repo, setup.prefix], setup.probe)
        worked = setup.run(*outer, env=variables, output=output)
        bytecode.keep(compiled, str(setup.prefix))
    return worked


def install_restored(site: Path, rows: list[Any], eras: list[list[str]], record: bytes) -> None:
    """Put the module that restores old names and behaviour into the environment.

    The .pth file comes last, so that Python never starts with half of the module.
    """
    _write_modules(site / restored.PACKAGE, restored.modules(rows, eras, record))
    write_atomic(site / restored.START[0], restored.START[1])
