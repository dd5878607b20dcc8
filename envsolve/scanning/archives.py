"""Unpacking an sdist: plain files only, inside one folder, up to a stated size."""

import datetime
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from envsolve.model.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_MEMBERS = 200_000

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_HINT = "Download it again, or unpack it yourself and name its folder."


class _Member(NamedTuple):
    name: str
    size: int
    mode: int
    time: float
    content: IO[bytes]


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack into the empty `folder`, and return the project's root within it."""
    members = _zipped(archive) if archive.suffix.lower() == ".zip" else _tarred(archive)
    total = 0
    try:
        for count, member in enumerate(members, 1):
            total += member.size
            if total > MAX_BYTES or count > MAX_MEMBERS:
                limits = f"{MAX_BYTES // 10**9} GB or {MAX_MEMBERS:,} files"
                raise InputError(f"{archive} unpacks to more than {limits}", _HINT)
            path = PureWindowsPath(member.name)  # it knows both kinds of separator, and drives
            if path.anchor or ".." in path.parts or any(":" in p[:2] for p in path.parts):
                problem = f"{archive} would write outside its folder: {member.name!r}"
                raise InputError(problem, _HINT)
            _write(member, folder.joinpath(*path.parts))
    except (*_DAMAGED, OSError, RuntimeError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} cannot be unpacked: {cause}", _HINT) from error
    top = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def _write(member: _Member, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch(0o777 if member.mode & 0o100 else 0o666)
    with member.content, target.open("wb") as file:
        shutil.copyfileobj(member.content, file)
    os.utime(target, (member.time, member.time))


def _tarred(archive: Path) -> Iterator[_Member]:
    """Yield the files. A link to another member is a copy; other links and devices are dropped."""
    with tarfile.open(archive) as tar:
        for info in tar:
            try:
                content = tar.extractfile(info)
            except (KeyError, RecursionError):
                continue
            if content is not None:
                size = info.size if info.isfile() else content.seek(0, os.SEEK_END)
                content.seek(0)
                yield _Member(info.name, size, info.mode, info.mtime, content)


def _zipped(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            if not info.is_dir():
                year, month, day = info.date_time[:3]
                time = datetime.datetime(year, month or 1, day or 1, tzinfo=datetime.timezone.utc)
                mode, content = info.external_attr >> 16, zipped.open(info)
                yield _Member(info.filename, info.file_size, mode, time.timestamp(), content)
