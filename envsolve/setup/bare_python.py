"""Gives the environment's Python its variables when nobody sourced env.sh.

An editor or a notebook starts it so, and a JIT build would then find the machine's own nvcc.
"""

from envsolve.probe.files import write_atomic
from envsolve.setup.context import Setup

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


def install(setup: Setup) -> None:
    variables, repo = setup.variables, setup.repo
    entered = variables.get("ENVSOLVE_ENTERED", str(setup.prefix))
    listed = variables.get("ENVSOLVE_VARIABLES", "")
    listed = listed.upper() if setup.windows else listed
    names = [name for name in listed.split() if name not in _USERS_OWN]
    values = {name: variables[name] for name in names if name in variables}
    roots = tuple(filter(None, (entered, str(repo), setup.recipe.system_cuda)))
    for name in () if setup.windows else set(_LISTS).intersection(values):
        values[name] = ":".join(f for f in values[name].split(":") if f.startswith(roots))
    if (constraints := setup.state / "constraints.txt").exists():
        values["PIP_CONSTRAINT"] = values["UV_CONSTRAINT"] = str(constraints)
    values["ENVSOLVE_ENTERED"] = entered  # so that its children add nothing twice
    text = _MODULE.format(
        entered=entered,
        values={name: value for name, value in values.items() if value},
        lists=_LISTS,
        cleared=[name for name in names if "NVCC" in name and name not in values],
        folders=[str(repo / folder) for folder in setup.recipe.python_path],
    )
    write_atomic(setup.site / "_envsolve_variables.py", text.encode())
    write_atomic(setup.site / "_envsolve_variables.pth", b"import _envsolve_variables\n")
