"""Jupyter kernels. Their format and folders are those of jupyter_client's "Making kernels"."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from envsolve.model.errors import InputError
from envsolve.model.files import decode, write_atomic
from envsolve.setup.environment import Environment


def _kernels() -> Path:
    if named := os.environ.get("JUPYTER_DATA_DIR"):
        return Path(named, "kernels")
    shared = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_DATA_HOME")
    return Path(shared or Path.home() / ".local/share", "jupyter", "kernels")


def registered(folder: Path) -> Iterator[Path]:
    mark = f'"envsolve": {json.dumps(os.path.realpath(folder))}'
    return (spec for spec in _kernels().glob("*/kernel.json") if mark in decode(spec.read_bytes()))


def place_for(title: str, folder: Path) -> Path:
    spec = _kernels() / re.sub(r"[^a-z0-9._-]+", "-", title.lower()) / "kernel.json"
    if spec.exists() and spec not in registered(folder):
        raise InputError(f"{spec.parent} is another kernel", "Choose a name with --name.")
    return spec


def can_run(environment: Environment) -> bool:
    return any((site / "ipykernel_launcher.py").exists() for site in environment.sites)


def register(spec: Path, title: str, folder: Path, environment: Environment) -> None:
    real, folder = environment.real, folder.resolve()
    env: dict[str, str] = {}
    if sys.platform == "win32":
        python = [str(next(real.glob("python.exe"), real / "Scripts/python.exe"))]
        # Python reads these before it gives itself the environment's other variables.
        env = {"PYTHONUTF8": "1", "PYTHONNOUSERSITE": "1"}
    else:  # the loader reads LD_LIBRARY_PATH only as a program starts
        # The prefix is not passed on, or a cell that works on another repo would use it there.
        enter = 'ENVSOLVE_PREFIX=$1; source "$0" && unset ENVSOLVE_PREFIX && exec python "${@:2}"'
        python = ["bash", "-c", enter, str(folder / "env.sh"), str(real)]
    fields = {
        "argv": [*python, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": f"{title} (envsolve)",
        "env": env,
        "language": "python",
        "metadata": {"envsolve": str(folder), "debugger": True},
    }
    write_atomic(spec, json.dumps(fields, indent=1).encode())
