"""The start of runner.pyz: finding its libraries. Any Python from 3.6 on must get through this."""

import os
import re
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from envsolve.model.runner import HOME, LIBRARIES, OLDEST_PYTHON, PYTHON, note


def main() -> None:
    """Run setup. With `check`, only exit with whether this Python could; with `check venv`, whether
    it could make a venv that does."""
    folder, tag = Path(sys.argv[0]).resolve().parent, sys.implementation.cache_tag
    file = folder / PYTHON
    lines = os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []
    sys.path[1:1] = [str(folder / HOME / tag), *(lines[2:] if lines[1:2] == [tag] else ())]
    if sys.argv[1:2] == ["check"]:
        # Setup may have to remove an environment that it made, so that one's Python will not do.
        if sys.version_info < OLDEST_PYTHON or Path(sys.base_prefix, "envsolve/toolchain").exists():
            sys.exit(1)
        sys.exit(not (find_spec("ensurepip") if sys.argv[2:] else _has_libraries()))
    from envsolve.setup import command

    command.main(folder, sys.argv[1:])


def _has_libraries() -> bool:
    from importlib import metadata

    try:
        import_module("msgspec")  # which is compiled for one Python
        return all(_numbers(metadata.version(n)) >= _numbers(spec) for n, spec in LIBRARIES.items())
    except ImportError:
        return False


def _numbers(text: str) -> "list[int]":
    return [int(number) for number in re.findall(r"\d+", text)]


def keep_libraries(folder: Path) -> None:
    """Copy the runner's libraries beside it, for a node that has no network and no envsolve."""
    from importlib import metadata

    from packaging.requirements import Requirement

    target = folder / HOME / sys.implementation.cache_tag
    if target.exists() or target.parent.is_symlink():
        return
    draft, names = target.with_suffix(".draft"), list(LIBRARIES)
    for distribution in map(metadata.distribution, names):
        for needed in map(Requirement, distribution.requires or ()):
            applies = not needed.marker or needed.marker.evaluate({"extra": ""})
            if applies and needed.name not in names:
                names.append(needed.name)
        for file in distribution.files or ():
            if file.parts[0] != ".." and file.suffix != ".pyc":
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(str(file.locate()), str(draft / file))
    if draft.exists():  # a system's packages may list no files
        draft.rename(target)
        if not os.path.lexists(folder / PYTHON):
            (folder / PYTHON).write_bytes(note())
