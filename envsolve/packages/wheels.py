"""A project's wheels on an index, and a few files of each, read without downloading the rest."""

import datetime
import gzip
import hashlib
import re
import zipfile
import zlib
from pathlib import Path

import msgspec

from envsolve.index.http import HINT, MAX_READ, NotFound, RemoteFile, shown
from envsolve.index.listings import PackageIndex, Release, links_at, releases_among
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode, write_atomic
from envsolve.model.values import Value
from envsolve.probe.files import user_cache


class Excerpt(Value, frozen=True):
    """The chosen members of a wheel as text, and the day that the wheel was packed."""

    files: dict[str, str]
    packed: datetime.date

    def text(self, ending: str) -> str:
        return next((text for name, text in self.files.items() if name.endswith(ending)), "")


class WheelReader:
    """Listings are read afresh. Wheels never change, so excerpts are kept in `cache`."""

    def __init__(self, index: PackageIndex, cache: Path | None = None) -> None:
        self._index = index
        self._cache = cache or user_cache() / "wheels"

    def wheels(self, project: str) -> list[Release]:
        """Return the wheels of its final releases that are not yanked, oldest release first."""
        page = self._index.page_of(project)
        found = releases_among(links_at(page, self._index.client), project)
        wheels = [
            release
            for release in found
            if release.tags
            and not (release.link.yanked or release.version.is_prerelease or release.version.local)
        ]
        if not wheels:
            raise NotFound(f"{shown(page)} lists no wheels")
        return sorted(wheels, key=lambda wheel: (wheel.version, wheel.filename))

    def read(self, wheel: Release, members: str) -> Excerpt:
        """Return the members of `wheel` whose whole path matches the pattern `members`."""
        key = hashlib.sha256(
            f"{wheel.filename} {wheel.link.sha256 or wheel.link.url} {members}".encode()
        )
        path = self._cache / f"{key.hexdigest()}.json.gz"
        try:
            return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Excerpt)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError):
            excerpt = self._download(wheel, members)
        write_atomic(path, gzip.compress(msgspec.json.encode(excerpt)))
        return excerpt

    def _download(self, wheel: Release, members: str) -> Excerpt:
        try:
            with zipfile.ZipFile(RemoteFile(self._index.client, wheel.link.url)) as archive:
                chosen = [m for m in archive.infolist() if re.fullmatch(members, m.filename)]
                if not chosen or sum(m.file_size for m in chosen) > MAX_READ:
                    raise zipfile.BadZipFile("it does not hold the expected files")
                files = {m.filename: decode(archive.read(m)) for m in chosen}
        except (zipfile.BadZipFile, zlib.error) as error:
            raise EnvsolveError(f"cannot read {wheel.filename}: {error}", HINT) from error
        return Excerpt(files, datetime.date(*max(m.date_time for m in chosen)[:3]))
