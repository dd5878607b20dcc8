"""Gives the environment's Python its variables when nobody sourced env.sh. Written by envsolve.

An editor or a notebook starts it so, and a JIT build would then find the machine's own nvcc.
"""

import os
import sys
import sysconfig
from pathlib import Path

from .context import OUT, RECIPE, REPO, STATE
from .tools import write_atomic

_LISTS = ("PATH", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "INCLUDE", "LIB")
_USERS_OWN = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS")
_MODULE = """# Written by envsolve: what env.sh sets, for a Python that was started without it.
import os
import sys

if os.environ.get("ENVSOLVE_ENTERED") != {entered!a}:
    for name, value in {values!a}.items():
        if name in {lists!a} and os.environ.get(name):
            value += os.pathsep + os.environ[name]
        if name != "MAX_JOBS" or name not in os.environ:
            os.environ[name] = value
    for name in {cleared!a}:
        os.environ.pop(name, None)
    sys.path[:0] = {folders!a}
"""


def install() -> None:
    entered = os.environ.get("ENVSOLVE_ENTERED", sys.prefix)
    names = [n for n in os.environ.get("ENVSOLVE_VARIABLES", "").split() if n not in _USERS_OWN]
    values = {name: os.environ[name] for name in names if name in os.environ}
    roots = tuple(filter(None, (entered, str(REPO), RECIPE["system_cuda"])))
    for name in set(_LISTS).intersection(values) if os.name != "nt" else ():
        values[name] = ":".join(f for f in values[name].split(":") if f.startswith(roots))
    if (STATE / "constraints.txt").exists():
        values["PIP_CONSTRAINT"] = values["UV_CONSTRAINT"] = str(STATE / "constraints.txt")
    values["ENVSOLVE_ENTERED"] = entered  # so that its children add nothing twice
    text = _MODULE.format(
        entered=entered,
        values={name: value for name, value in values.items() if value},
        lists=_LISTS,
        cleared=[name for name in names if "NVCC" in name and name not in values],
        folders=[str(REPO / folder) for folder in RECIPE["python_path"]],
    )
    site = Path(sysconfig.get_paths()["purelib"])
    write_atomic(site / "_envsolve_variables.py", text.encode())
    write_atomic(site / "_envsolve_variables.pth", b"import _envsolve_variables\n")


def install_inside() -> None:
    site = Path(sysconfig.get_paths()["purelib"])
    write_atomic(site / "_envsolve_inside.py", (OUT / "steps" / "inside.py").read_bytes())
    write_atomic(site / "00-envsolve-inside.pth", b"import _envsolve_inside\n")
