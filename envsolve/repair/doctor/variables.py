"""The variables under which a machine is read."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def entering(variables: Mapping[str, str]) -> Iterator[None]:
    """Replace this process's variables, for the length of the block."""
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def without_envsolve() -> dict[str, str]:
    """Return the variables without envsolve's own folder, which uvx puts first on PATH."""
    variables, own = dict(os.environ), os.path.dirname(sys.executable)
    is_activated = sys.prefix in (variables.get("VIRTUAL_ENV"), variables.get("CONDA_PREFIX"))
    if sys.prefix != sys.base_prefix and not (is_activated or importlib.util.find_spec("torch")):
        variables["PATH"] = os.pathsep.join(f for f in os.get_exec_path() if f != own)
    return variables
