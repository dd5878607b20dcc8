"""Whether anything that a build read or made has changed since.

It needs no plan, so `status` and the scripts that enter an environment ask it too.
"""

import hashlib
import itertools
import os
from pathlib import Path
from typing import Any, Dict, Iterator, List, Mapping

from .files import checksum, fingerprint, read_state, say

Record = Dict[str, Any]
FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "CUDAFLAGS", "CMAKE_ARGS")
NATIVE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
_MOST_LOOKED_AT = 50  # folders inside a new folder


def records_of(state: Path, out: Path) -> Path:
    """The folder with a record for each build of the plan in `out`."""
    return state / "work" / fingerprint(os.path.normcase(os.path.realpath(out)))


def read(file: Path) -> Record:
    """`files` has each file's times and checksum. `absent` has those that were looked for in vain,
    by their first missing folder. `lists` has each listed folder's names, and what would count."""
    empty: Record = {"files": {}, "present": [], "absent": {}, "lists": {}, "variables": {}}
    return read_state(file, name="", root="", finished=False, **empty)


def times(path: str) -> List[int]:
    """No edit keeps all three, not even a copy that keeps its date."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def content(path: str) -> str:
    return checksum(os.path.realpath(path))


def hidden(value: str) -> str:
    """A variable may hold a secret."""
    return hashlib.sha256(os.fsencode(value)).hexdigest()[:16]


def why_stale(record: Record, variables: Mapping[str, str], *, exact: bool = False) -> str:
    """Unless `exact`, a variable that was given for the build alone may be unset again."""
    return next(_changes(record, variables, exact), "")


def _changes(record: Record, variables: Mapping[str, str], exact: bool) -> Iterator[str]:
    def shown(path: str) -> str:
        inside = path.startswith(os.path.join(record["root"], ""))
        return os.path.relpath(path, record["root"]) if inside else path

    # First, so that a build for another reason still says that it loses a variable.
    for name, was in record["variables"].items():
        if name in FLAGS and "CONDA_BUILD_SYSROOT" in variables:
            continue  # they are another environment's, and entering drops them
        if name in variables and hidden(variables[name]) != was:
            yield f"the variable {name} has another value"
        elif exact and was and name not in variables:
            yield f"the variable {name} is no longer set"
    if not record["finished"]:
        yield "its last build did not finish"
    for path, (was, checked) in record["files"].items():
        now = times(path)
        if now != was and not now:
            yield f"{shown(path)} is gone"
        elif now != was and (now[:1] != was[:1] or content(path) != checked):
            yield f"{shown(path)} has changed"
    for path in itertools.filterfalse(os.path.exists, record["present"]):
        yield f"{shown(path)} is gone"
    for first in filter(os.path.exists, record["absent"]):
        for path in filter(os.path.exists, record["absent"][first]):
            yield f"{shown(path)} is new"
    for folder, (names, suffixes) in record["lists"].items():
        for name in sorted(set(_names(folder)).difference(names)):
            if _counts(os.path.join(folder, name), suffixes):
                yield f"{shown(os.path.join(folder, name))} is new"


def _names(folder: str) -> List[str]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith((".", "__pycache__"))]
    except OSError:
        return []


def _counts(path: str, endings: List[str]) -> bool:
    """Whether a new file, or a new folder's file, is of a kind that the build would have taken."""
    if not os.path.isdir(path):
        return path.endswith(tuple(endings)) and not path.endswith((".so", ".pyd", ".pyc", "~"))
    inside = tuple(ending for ending in endings if ending in NATIVE or ending.endswith(".py"))
    for _, folders, names in itertools.islice(os.walk(path), _MOST_LOOKED_AT):
        if any(name.endswith(inside) for name in names):
            return True
        folders[:] = [name for name in folders if not name.startswith(".")]
    return False


def stale_builds(state: Path, out: Path, variables: Mapping[str, str] = os.environ) -> List[str]:
    """A sentence for each build of the plan in `out` that is out of date."""
    found = []
    for record in map(read, sorted(records_of(state, out).glob("*.json"))):
        why = why_stale(record, variables)
        if why:
            found.append(f"the build of {record['name'] or 'a part'} is stale, as {why}")
    return found


def main(state: str, out: str) -> None:
    """Warn of each stale build, as entering the environment does."""
    for why in stale_builds(Path(state), Path(out)):
        say(f"warning: {why}. Run `envsolve install`.")
