"""Resolving with uv, and running no package's code.

uv's own --no-build would pass over every release that has only an sdist. So it gets a Python that
runs no build, and is told what each sdist that it fails on requires.
"""

import json
import os
import venv
from collections.abc import Callable, Sequence
from pathlib import Path

from envsolve.locking.resolver import ROUNDS, Uv
from envsolve.locking.uv_errors import UvError
from envsolve.model.requirements import name_of, spec_of

# Gives the requirements and the extras of `name==version`; None where they cannot be read.
Reader = Callable[[str], tuple[Sequence[str], Sequence[str]] | None]
_REFUSAL = "import os, sys; 'get_interpreter_info' in str(sys.orig_argv) or os._exit(1)\n"


def idle_python(folder: Path) -> Path:
    """Make a Python that answers uv's questions about itself, and exits if asked for more."""
    venv.create(folder, symlinks=os.name != "nt")
    site = next(folder.glob("[Ll]ib/**/site-packages"))
    (site / "refusal.pth").write_text(_REFUSAL, encoding="utf-8")
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def told_by(read: Reader, uv: Uv, folder: Path) -> Uv:
    """Return a uv that asks `read` in place of building. `folder` holds its uv.toml."""
    told: dict[str, str] = {}

    def run(words: Sequence[str]) -> str:
        settings = (folder / "uv.toml").read_text(encoding="utf-8")
        while True:
            (folder / "uv.toml").write_text(settings + "".join(told.values()), encoding="utf-8")
            try:
                return uv([*words, "--no-build-isolation"])
            except UvError as error:
                line = error.unbuilt or error.malformed
                is_new = spec_of(line) and line not in told and len(told) < ROUNDS
                if not (found := is_new and read(line)):
                    raise
                told[line] = _entry(line, *found)

    return run


def _entry(line: str, requires: Sequence[str], extras: Sequence[str]) -> str:
    fields = {"name": name_of(line), "version": spec_of(line).lstrip("=")}
    lists = {"requires-dist": list(requires), "provides-extras": list(extras)}
    rows = (f"{key} = {json.dumps(value)}\n" for key, value in {**fields, **lists}.items())
    return "[[dependency-metadata]]\n" + "".join(rows)
