"""Reading the files inside a wheel or an sdist, without installing it."""

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from email import message_from_string
from email.message import Message
from functools import partial
from typing import IO, cast

from envsolve.index import http
from envsolve.index.downloads import cache_folder, local_path
from envsolve.index.listings import Link, Release
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode, text_of, write_atomic

Opener = Callable[[], IO[bytes]]
UNREADABLE = (EnvsolveError, OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError)

_READ_WHOLE = 16 << 20  # a larger zip is read by ranges
_LARGEST_TAR = 64 << 20
_LARGEST_UNPACKED = 256 << 20
_READ_OF_SDIST = (".py", ".pyi", ".pyx", "PKG-INFO", ".egg-info/requires.txt")
_SDIST_ROOT = re.compile(r"[^/]+/(?:(?:src|lib|python)/)?")
_WHEEL_ROOT = re.compile(r"(?:[^/]+\.data/(?:pure|plat)lib/)?")


def members(release: Release, client: http.Client) -> dict[str, Opener]:
    """Return its files by their path in site-packages. Of a tar, only code and metadata."""
    is_zip = release.filename.endswith((".whl", ".zip"))
    file = opened(release.link, client, is_zip=is_zip)
    root = _WHEEL_ROOT if release.is_wheel else _SDIST_ROOT
    found = _zipped(file) if is_zip else _tarred(file)
    return {root.sub("", path, 1): opener for path, opener in found}


def opened(link: Link, client: http.Client, *, is_zip: bool) -> IO[bytes]:
    if path := local_path(link.url):
        return io.BytesIO(path.read_bytes())
    with client.get(link.url, http.UNCOMPRESSED) as response:
        if is_zip and int(response.headers.get("Content-Length", 0)) > _READ_WHOLE:
            return cast(IO[bytes], http.RemoteFile(client, link.url))
        content = io.BytesIO()
        for block in http.blocks(response):
            content.write(block)
            if content.tell() > _LARGEST_TAR:
                raise EnvsolveError(f"{link.filename} is too large to read")
    content.seek(0)
    return content


def metadata_of(wheel: Link, client: http.Client) -> Message:
    """Return the fields of its METADATA, which are kept by the wheel's hash."""
    kept = cache_folder() / "metadata" / wheel.sha256
    is_named = re.fullmatch(r"[\da-f]{64}", wheel.sha256)
    if is_named and kept.is_file():
        return message_from_string(text_of(kept))
    try:
        file = cast(IO[bytes], http.RemoteFile(client, wheel.url))
    except EnvsolveError:  # a folder, or a server without ranges
        file = opened(wheel, client, is_zip=True)
    archive = zipfile.ZipFile(file)
    names = (name for name in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", name))
    head = b"".join(map(archive.read, names)).replace(b"\r\n", b"\n").partition(b"\n\n")[0]
    if is_named:
        write_atomic(kept, head)
    return message_from_string(decode(head))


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
