"""Running a build's commands under the tracer, where the kernel allows it."""

import functools
import json
import os
import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path

from envsolve.probe.files import read_lines
from envsolve.probe.shim import caching
from envsolve.setup import probing
from envsolve.setup.context import Setup

_PROGRAMS = ("/usr", "/lib", "/lib64", "/bin", "/sbin")
_SYSTEM = (*_PROGRAMS, "/etc", "/proc", "/sys", "/dev", "/run", "/var")
_NOTING = "import os; 'ENVSOLVE_ROOT' in os.environ and __import__('_envsolve_build_reads')"


def _places(setup: Setup, root: Path) -> dict[str, str]:
    """What differs between a login node and a compute node, or by itself, is no input."""
    ignored = [*_SYSTEM, setup.interpreter.base_prefix, setup.recipe.system_cuda, *setup.sites]
    ignored += [setup.folder, setup.state, caching.folder()]
    ignored += [setup.variables.get(name) for name in ("XDG_CACHE_HOME", "PIP_CACHE_DIR")]
    kinds = [(folder, "ignored") for folder in ignored if folder]
    kinds += [("/usr/local/include", "outside"), (setup.prefix, "prefix")]
    kinds += [(setup.site, "prefix"), (root, "sources")]
    places = {}
    for folder, kind in kinds:
        for path in (os.path.abspath(str(folder)), os.path.realpath(str(folder))):
            places[os.path.join(path, "")] = kind
    return places


def _tracer(setup: Setup, root: Path, build: str, notes: Path, asks: bool) -> list[object]:
    settings = {"root": str(root), "build": build, "notes": str(notes), "asks": asks}
    words = probing.command(setup, "tracing", "-IS")
    return [*words, json.dumps(settings | {"places": _places(setup, root)})]


@functools.lru_cache(maxsize=1)
def is_available(setup: Setup) -> bool:
    """Before Linux 5.8 the tracer cannot tell when the last process of a build has ended."""
    if setup.windows or setup.variables.get("ENVSOLVE_TRACE") == "0":
        return False
    if [int(n) for n in platform.release().replace("-", ".").split(".")[:2]] < [5, 8]:
        return False
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "read").touch()
        tracer = _tracer(setup, root, "", root / "notes", asks=False)
        failed = setup.capture(*tracer, "/bin/sh", "-c", ": <read", cwd=root).code
        seen = [note[:2] for note in read_lines(root / "notes")]
        return not failed and ["read", str(root / "read")] in seen


def prepare(setup: Setup) -> None:
    """Have the Python of each build note what it reads."""
    setup.add_to_site("build_reads", "_envsolve_build_reads.pth", _NOTING)


def variables(setup: Setup, root: Path, notes: Path) -> dict[str, str]:
    """For the compilers' cache and for Python, which add their own notes."""
    found = {"ENVSOLVE_NOTES": str(notes), "ENVSOLVE_ROOT": str(root)}
    return dict(found, ENVSOLVE_TRACED="1") if is_available(setup) else found


def command(
    setup: Setup, words: Sequence[object], root: Path, build: str, notes: Path
) -> Sequence[object]:
    """Python itself notes the files that it asks about, at far less cost."""
    if not is_available(setup):
        return words
    return [*_tracer(setup, root, build, notes, asks=str(words[0]) != str(setup.python)), *words]
