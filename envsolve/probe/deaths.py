"""Noting that a real run has died of something that `envsolve install` can mend."""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path

from . import faults
from .files import write_atomic

FOLDER = "deaths"  # in the environment's state


def note(error: BaseException, state: str) -> None:
    """Say so in one line, after the traceback. A mistake in the user's own code gets none."""
    with contextlib.suppress(Exception):
        found = faults.describe(error)
        in_script = any(_is_own(frame.filename) for frame in faults.frames(error))
        cause = _cause(found) if in_script else ""
        if cause:
            store(state, json.dumps(found._asdict()).encode(), found.detail)
            print(f"envsolve: {cause}. Run `envsolve install` to repair that.", file=sys.stderr)


def _is_own(file: str) -> bool:
    return os.path.isfile(file) and not ("-packages" in file or file.startswith(sys.base_prefix))


def store(state: str, data: bytes, key: str) -> None:
    name = hashlib.sha1(key.encode(errors="replace")).hexdigest()
    write_atomic(Path(state, FOLDER, f"{name}.json"), data)


def _cause(found: faults.Problem) -> str:
    top = found.module.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    if found.kind == "missing-module" and not _is_own(file):
        return f"this environment lacks {found.module}"
    if found.kind == "missing-name" and "-packages" in file and top != "torch":
        return f"this release of {top} has no {found.module}.{found.name}"
    if faults.refused_keyword(found.detail) and not _is_own(found.file):
        return "two packages of this environment do not fit each other"
    return ""
