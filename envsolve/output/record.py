"""Which files in a written folder are envsolve's own. No others are changed or deleted."""

import contextlib
import hashlib
import os
import re
from pathlib import Path, PurePosixPath

import msgspec

from envsolve.errors import InputError
from envsolve.files import decode, write_atomic

MARK = "Written by envsolve"
FILE = ".files"
PLAN_FILE = "envsolve.json"
KEPT = "kept"  # copies of own files that someone edited, made before they are replaced


def checksum(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def marked(path: Path) -> bool:
    return os.path.isfile(path) and MARK in decode(path.read_bytes())


def is_written(folder: Path) -> bool:
    """A copy of a plan, as `resolve --json` gives it, does not make its folder envsolve's."""
    return os.path.isfile(folder / PLAN_FILE) and (
        marked(folder / FILE) or marked(folder / "setup.sh") or marked(folder / "setup.ps1")
    )


def read(folder: Path) -> dict[str, str]:
    """The checksum of each own file, as it was written."""
    if not marked(folder / FILE):
        return _of_first_release(folder) if is_written(folder) else {}
    pairs = re.findall(r"(?m)^([0-9a-f]{16}) ([^\r\n]+)", decode((folder / FILE).read_bytes()))
    return {name: sum for sum, name in pairs if _plain(name)}


def _plain(name: str) -> bool:
    return all(re.fullmatch(r"[\w.+-]+", part) and part.strip(".") for part in name.split("/"))


def write(folder: Path, sums: dict[str, str]) -> None:
    lines = [f"# {MARK}: its own files here.", *(f"{sums[name]} {name}" for name in sorted(sums))]
    write_atomic(folder / FILE, "\n".join([*lines, ""]).encode())


def _of_first_release(folder: Path) -> dict[str, str]:
    """It kept no record. Most of its files carry the mark, and its plan names the patches."""
    own = [folder / PLAN_FILE, folder / "Dockerfile.dockerignore"]
    files = (*folder.glob("*"), *folder.glob("steps/*"))
    own += [path for path in files if not path.name.endswith(".lock") and marked(path)]
    with contextlib.suppress(msgspec.MsgspecError, KeyError, TypeError):
        for patch in msgspec.json.decode(decode((folder / PLAN_FILE).read_bytes()))["patches"]:
            slug = re.sub(r"[^A-Za-z0-9_.]+", "-", patch["file"])[-120:]
            own += folder.glob(f"patches/[0-9][0-9]-{slug}.patch")
    return {p.relative_to(folder).as_posix(): checksum(p.read_bytes()) for p in own if p.is_file()}


def edited(folder: Path, sums: dict[str, str]) -> list[str]:
    found = {name: content(folder, name) for name in sums}
    return [n for n, data in found.items() if data is not None and checksum(data) != sums[n]]


def content(folder: Path, name: str) -> bytes | None:
    """With plain strings, as a folder has over a hundred files and pathlib is slow."""
    if not os.path.isfile(path := f"{folder}/{name}"):
        return None
    with open(path, "rb") as file:
        return file.read()


def keep(folder: Path, name: str) -> Path:
    data = (folder / name).read_bytes()
    copy = unlinked(folder, f"{KEPT}/{checksum(data)[:8]}-{PurePosixPath(name).name}")
    write_atomic(copy, data)
    return copy


def unlinked(folder: Path, name: str) -> Path:
    """A cloned repo may hold links to anywhere, so nothing is written through one."""
    part = name
    while part:
        if os.path.islink(f"{folder}/{part}"):
            raise InputError(
                f"{folder / part} is a link, and envsolve writes nothing through one",
                "Remove it, or pass a folder to --out.",
            )
        part = part.rpartition("/")[0]
    return folder / name
