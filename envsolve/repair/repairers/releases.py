"""The releases of a package that a plan's Python can install, and their files."""

import contextlib
import datetime
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import IO

from packaging import tags
from packaging.specifiers import InvalidSpecifier
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from envsolve.index.client import Link
from envsolve.kb import layout
from envsolve.model.errors import EnvsolveError
from envsolve.model.versions import admits, parse
from envsolve.repair.repairers.code import Code, Opener
from envsolve.repair.repairers.places import File, Places

_KEPT_OPEN = 8
_LARGEST_UNPACKED = 256 << 20
_READ_OF_SDIST = (".py", ".pyi", ".pyx", "PKG-INFO", ".egg-info/requires.txt")
_SDIST_ROOT = re.compile(r"[^/]+/(?:(?:src|lib|python)/)?")
_WHEEL_ROOT = re.compile(r"(?:[^/]+\.data/(?:pure|plat)lib/)?")
UNREADABLE = (EnvsolveError, OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


class Release:
    def __init__(self, version: Version, file: File) -> None:
        self.version, self.file = version, file
        self.date = file.link.upload_time.date() if file.link.upload_time else None
        self.is_wheel = file.link.filename.endswith(".whl")


def last_by(releases: Sequence[Release], date: datetime.date | None) -> Release | None:
    """Of releases in order, the last that is known to have been there on that day."""
    return next((r for r in reversed(releases) if date and r.date and r.date <= date), None)


class Releases:
    def __init__(self, places: Places, python: str, platform: str) -> None:
        self._places, self._python = places, python
        self._machine = layout.MACHINES.get(platform)
        version = parse(python).release
        abi = f"cp{version[0]}{version[1]}" + "m" * (version < (3, 8))
        fitting = (
            *tags.cpython_tags(version, [abi], ["any"]),
            *tags.compatible_tags(version, None, ["any"]),
        )
        self._interpreters = {(tag.interpreter, tag.abi) for tag in fitting}
        self.of = cache(self._list)
        self.read = lru_cache(_KEPT_OPEN)(_code)

    def _list(self, name: str) -> list[Release]:
        """Oldest first. An sdist stands in only for a release that has no wheel at all, since
        one whose wheels are for other Pythons would have to be compiled. So would one from
        before the first wheel of a compiled package."""
        wheels: dict[Version, File | None] = {}
        sdists: dict[Version, File | None] = {}
        for file in self._places.files(name):
            link = file.link
            usable = not link.yanked and self._takes_python(link)
            with contextlib.suppress(ValueError):  # eggs, installers, and names of an older kind
                if link.filename.endswith(".whl"):
                    _, version, _, built_for = parse_wheel_filename(link.filename)
                    usable = usable and any(map(self._fits, built_for))
                    wheels[version] = wheels.get(version) or (file if usable else None)
                elif usable:
                    sdists[parse_sdist_filename(link.filename)[1]] = file
        compiled = (v for v, f in wheels.items() if f and not f.link.filename.endswith("-any.whl"))
        first = min(compiled, default=Version("0"))
        sdists = {version: file for version, file in sdists.items() if version > first}
        found = [Release(v, file) for v, file in sorted((sdists | wheels).items()) if file]
        return [release for release in found if not release.version.is_prerelease] or found

    def _takes_python(self, link: Link) -> bool:
        try:
            return admits(link.requires_python or "", f"{self._python}.99")
        except InvalidSpecifier:
            return True  # as for pip

    def _fits(self, tag: tags.Tag) -> bool:
        system = rf"manylinux\w+_{self._machine}" if self._machine else "win_amd64"
        runs_here = re.fullmatch(f"any|{system}", tag.platform)
        return bool(runs_here) and (tag.interpreter, tag.abi) in self._interpreters


def _code(release: Release) -> Code:
    name, file = release.file.link.filename, release.file.open()
    root = _WHEEL_ROOT if name.endswith(".whl") else _SDIST_ROOT
    members = _zipped(file) if name.endswith((".whl", ".zip")) else _tarred(file)
    return Code({root.sub("", path, 1): opener for path, opener in members})


def _zipped(file: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    archive = zipfile.ZipFile(file)
    return ((name, partial(archive.open, name)) for name in archive.namelist())


def _tarred(file: IO[bytes]) -> Iterator[tuple[str, Opener]]:
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            if member.offset + member.size > _LARGEST_UNPACKED:
                raise tarfile.TarError("it unpacks to too much")
            if member.isfile() and member.name.endswith(_READ_OF_SDIST):
                content = archive.extractfile(member)
                yield member.name, partial(io.BytesIO, content.read() if content else b"")
