"""Checking a wheel that someone else compiled against this torch, this system and these GPUs."""

import re
from importlib.metadata import PathDistribution
from pathlib import Path

from envsolve.model.plan.packages import Companion
from envsolve.probe import gpu_code
from envsolve.setup.context import Setup

# A machine with no GPU lacks the driver's libraries, and no other build would bring them.
_UNLOADABLE = re.compile(
    r"undefined symbol: \w+|version `[\w.]+' not found|DLL load failed.*"
    r"|\blib(?!cuda\.|nvidia-ml\.)[\w.+-]+: cannot open shared object file"
)


def fault(setup: Setup, companion: Companion) -> str:
    """Return why the installed wheel will not do; nothing if it will."""
    info, plan = setup.metadata_folders().get(companion.name), setup.plan
    files = (PathDistribution(info).files or ()) if info else ()
    libraries = (Path(file.locate()) for file in files if file.suffix in (".so", ".pyd", ".dll"))
    codes = [gpu_code.read(library.read_bytes()) for library in libraries]
    codes = [code for code in codes if code.native or code.ptx]
    for gpu in plan.gpus if codes else ():
        if not any(code.runs_on(gpu.sm, plan.toolchain.isolated) for code in codes):
            return f"it holds {codes[0]}, which cannot run on {gpu.name}"
    if not companion.module:
        return ""
    modules = ["torch", companion.module] if plan.torch else [companion.module]
    tried = setup.capture(*setup.isolated_python, "-c", f"import {', '.join(modules)}")
    found = _UNLOADABLE.search(tried.stderr) if tried.code else None
    return f"it does not load: {found[0]}" if found else ""
