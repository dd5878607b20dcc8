"""Which files in a written folder are envsolve's own. No others are changed or deleted."""

import contextlib
import hashlib
import os
import re
from pathlib import Path, PurePosixPath

from envsolve.model import migrations
from envsolve.model.files import text_of, unlinked, write_atomic
from envsolve.model.stored import PLAN_FILE

MARK = "Written by envsolve"
FILE = ".gitattributes"  # the record is in its comments, which spares authors a file
_HEAD = (f"# {MARK}: git must leave these line endings alone.", "* -text")
_LINE = re.compile(r"# ([0-9a-f]{16}) (.+)")
KEPT = "kept"  # copies of own files that someone edited, made before they are replaced


def checksum(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def marked(path: Path) -> bool:
    return MARK in text_of(path)


def is_written(folder: Path) -> bool:
    """A copy of a plan, as `resolve --json` gives it, does not make its folder envsolve's."""
    return os.path.isfile(folder / PLAN_FILE) and (
        marked(folder / FILE) or marked(folder / "setup.sh") or marked(folder / "setup.ps1")
    )


def read(folder: Path) -> dict[str, str]:
    """The checksum of each own file, as it was written."""
    text = text_of(folder / FILE)
    lines = map(_LINE.fullmatch, text.splitlines() if MARK in text else ())
    sums = {line[2]: line[1] for line in lines if line}
    if not sums and (os.path.isfile(folder / PLAN_FILE) or MARK in text):
        for name, kept in migrations.own_files(folder, MARK).items():
            sums[name] = kept or checksum((folder / name).read_bytes())
        sums.pop(FILE, None)
    return {name: sums[name] for name in sums if _plain(name)}


def _plain(name: str) -> bool:
    return all(re.fullmatch(r"[\w.+-]+", part) and part.strip(".") for part in name.split("/"))


def write(folder: Path, sums: dict[str, str]) -> None:
    """Any attributes that the user has added stay."""
    present = text_of(folder / FILE).splitlines()
    theirs = [line for line in present if line not in _HEAD and not _LINE.fullmatch(line)]
    lines = [*_HEAD, *theirs, *(f"# {sums[name]} {name}" for name in sorted(sums)), ""]
    if content(folder, FILE) != (data := "\n".join(lines).encode()):
        write_atomic(folder / FILE, data)


def remove(folder: Path, name: str) -> None:
    """Remove an own file, and the folders that this leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()


def edited(folder: Path, sums: dict[str, str]) -> list[str]:
    found = {name: content(folder, name) for name in sums}
    return [n for n, data in found.items() if data is not None and checksum(data) != sums[n]]


def content(folder: Path, name: str) -> bytes | None:
    return (folder / name).read_bytes() if os.path.isfile(folder / name) else None


def keep(folder: Path, name: str) -> Path:
    data = (folder / name).read_bytes()
    copy = unlinked(folder, f"{KEPT}/{checksum(data)[:8]}-{PurePosixPath(name).name}")
    write_atomic(copy, data)
    return copy
