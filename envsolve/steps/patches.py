"""Applying the plan's patches once, and undoing them. Written by envsolve.

While a file is patched, REPO/.envsolve-originals holds its original, which `envsolve resolve`
reads in its place, and the patch, which is what undoing reverses. Edits made since are kept.
"""

import os
import re
import shutil
from pathlib import Path
from typing import List, NamedTuple, Optional, Tuple

from .context import OUT, REPO
from .tools import Failure, say, write_atomic

ORIGINALS = REPO / ".envsolve-originals"
_APPLIED = ".envsolve-applied"


class Hunk(NamedTuple):
    line: int
    old: List[bytes]
    new: List[bytes]


def _lines(data: bytes) -> List[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def parse(diff: bytes) -> Tuple[str, List[Hunk]]:
    """The file that a unified diff changes, and its hunks."""
    name = b""
    hunks: List[Hunk] = []
    for line in _lines(re.sub(rb"\n\\ No newline[^\n]*", b"\0\n", diff)):
        text = re.sub(rb"\0\n", b"", line[1:])
        if line.startswith(b"@@ -"):
            hunks.append(Hunk(int(re.findall(rb"\d+", line)[0]) - 1, [], []))
        elif hunks:
            hunks[-1].old.extend([text] * (line[:1] in b" -"))
            hunks[-1].new.extend([text] * (line[:1] in b" +"))
        elif line.startswith(b"+++ b/"):
            name = line[6:].rstrip(b"\r\n").split(b"\t")[0]
        elif line.startswith(b'+++ "b/'):  # git's quoting, for a name with odd characters
            name = re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), line.rstrip()[7:-1])
    return os.fsdecode(name), hunks


def _reversed(hunks: List[Hunk]) -> List[Hunk]:
    return [Hunk(hunk.line, hunk.new, hunk.old) for hunk in hunks]


def _bare(lines: List[bytes]) -> List[bytes]:
    return [line.rstrip(b"\r\n") for line in lines]


def patched(data: bytes, hunks: List[Hunk]) -> Optional[bytes]:
    """`data` with the hunks applied, each where it fits nearest; None if one fits nowhere."""
    lines = _lines(data)
    for hunk in reversed(hunks):
        bare, old, size = _bare(lines), _bare(hunk.old), len(hunk.old)
        places = [n for n in range(len(lines) - size + 1) if bare[n : n + size] == old]
        if not places:
            return None
        place = min((abs(n - hunk.line), n) for n in places)[1]
        new = hunk.new
        if lines[place : place + size] != hunk.old:  # git changed the line endings on checkout
            ending = b"\r\n" if lines[place].endswith(b"\r\n") else b"\n"
            new = [re.sub(rb"\r*\n", ending, line) for line in new]
        lines[place : place + size] = new
    return b"".join(lines)


def _holds(data: bytes, hunks: List[Hunk]) -> bool:
    """Whether the patch is in already. Where both of its sides fit, the longer match decides."""
    if patched(data, _reversed(hunks)) is None:
        return False
    grows = sum(len(hunk.new) - len(hunk.old) for hunk in hunks) > 0
    return grows or patched(data, hunks) is None


def _target(name: str) -> Path:
    path = (REPO / name).resolve()
    if REPO not in path.parents or not path.is_file():
        raise Failure(f"a patch is for {name}, which is not in {REPO}. Run `envsolve resolve`.")
    return path


def _records() -> List[Path]:
    return sorted(ORIGINALS.rglob("*" + _APPLIED))


def apply_all() -> None:
    diffs = [path.read_bytes() for path in sorted((OUT / "patches").glob("*.patch"))]
    for record in _records():
        if record.read_bytes() not in diffs:
            _undo(record)
    for diff in diffs:
        name, hunks = parse(diff)
        path = _target(name)
        data = path.read_bytes()
        if _holds(data, hunks):
            say(f"{name} is patched already")
            continue
        result = patched(data, hunks)
        if result is None:
            raise Failure(f"{name} has changed since its patch was made. Run `envsolve resolve`.")
        write_atomic(ORIGINALS / ".gitignore", b"*\n")
        write_atomic(ORIGINALS / (name + _APPLIED), diff)
        write_atomic(ORIGINALS / name, data)
        write_atomic(path, result)
        say(f"patched {name}")


def _undo(record: Path) -> None:
    name, hunks = parse(record.read_bytes())
    path, original = _target(name), ORIGINALS / name
    data = path.read_bytes()
    if original.exists() and data != original.read_bytes():
        exact = patched(original.read_bytes(), hunks) == data
        result = original.read_bytes() if exact else patched(data, _reversed(hunks))
        if result is None:
            raise Failure(
                f"{name} was edited where it is patched, so it is left as it is. Its original is "
                f"{original}; once you have what you want, delete that and {record.name} beside it."
            )
        write_atomic(path, result)
        say(f"restored {name}")
    if original.exists():
        original.unlink()
    record.unlink()


def undo_all() -> None:
    if not _records():
        say("no patch is applied")
    for record in _records():
        _undo(record)
    shutil.rmtree(ORIGINALS, ignore_errors=True)
