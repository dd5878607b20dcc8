"""Listing a package index, and reading a few files of a wheel without downloading all of it."""

import datetime
import gzip
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec
import requests
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from requests.adapters import HTTPAdapter, Retry
from requests.utils import get_auth_from_url

from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode, write_atomic
from envsolve.model.values import Value

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01"
_READ_AHEAD = 1 << 16
_MAX_READ = 32 << 20  # far above torch's zip directory, the largest thing that is read
_HINT = "Check the network and the index (--index-url), then run the command again."


class NotFound(EnvsolveError):
    """The server answered, and has nothing at that address."""


class Wheel(Value, frozen=True, kw_only=True):
    filename: str
    url: str
    version: Version
    tags: frozenset[Tag]
    sha256: str
    uploaded: datetime.date | None


class Excerpt(Value, frozen=True):
    """The chosen members of a wheel as text, and the day that the wheel was packed."""

    files: dict[str, str]
    packed: datetime.date

    def text(self, ending: str) -> str:
        return next((text for name, text in self.files.items() if name.endswith(ending)), "")


class Link(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: datetime.datetime | None = None
    requires_python: str | None = None

    def version(self, project: str) -> Version | None:
        """Of a wheel or an sdist of that project."""
        name = re.sub(r"[-_.]+", "[-_.]+", project)
        found = re.match(rf"{name}-(\d[^-]*?)(-|\.(tar|zip|tgz))", self.filename, re.IGNORECASE)
        try:
            return Version(found[1]) if found else None
        except InvalidVersion:
            return None


class _Page(msgspec.Struct):
    files: list[Link]
    meta: dict[str, object] = {}


class _Anchors(HTMLParser):
    """The links of a PEP 503 page, which is all that many mirrors serve."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.links: list[Link] = []
        self.base = ""
        self.version = "1.0"
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "base":
            self.base = self.base or values.get("href") or ""
        elif tag == "meta" and values.get("name") == "pypi:repository-version":
            self.version = values.get("content") or self.version
        elif tag == "a":
            url, fragment = urldefrag(values.get("href") or "")
            kind, _, digest = fragment.partition("=")
            name = unquote(urlsplit(url).path.rpartition("/")[2])
            yanked, python = "data-yanked" in values, values.get("data-requires-python")
            self.links.append(Link(name, url, {kind: digest}, yanked, requires_python=python))


class Index:
    """A simple-API index. Listings are read afresh; wheels never change, so excerpts are kept."""

    def __init__(
        self, url: str, cache: Path, timeout: float = 30, retries: int = 2, *, cert: str = ""
    ) -> None:
        """`cert` names the certificate authorities to trust, as pip's option does."""
        self._url = url.rstrip("/") + "/"
        self._cache = cache
        self._timeout = timeout
        self._verify = os.path.expanduser(cert) or True
        self._session = requests.Session()
        retry = Retry(retries, status_forcelist=(429, 500, 502, 503, 504), backoff_factor=0.3)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def links(self, project: str) -> list[Link]:
        """Every file that the index lists for it, each with an absolute URL."""
        return self.page(f"{self._url}{canonicalize_name(project)}/")

    def files(self, project: str) -> list[Link]:
        """As `links`; but none, where the index has no such project."""
        try:
            return self.links(project)
        except NotFound:
            return []

    def has(self, project: str) -> bool:
        """Without reading its listing, which may run to megabytes."""
        try:
            with self.get(f"{self._url}{canonicalize_name(project)}/", {"Accept": _ACCEPT}):
                return True
        except NotFound:
            return False

    def page(self, url: str) -> list[Link]:
        """The files on any page of links, such as one given to --find-links."""
        with self.get(url, {"Accept": _ACCEPT}) as response:
            if response.headers.get("Content-Type", "").lower().startswith(_JSON):
                page = msgspec.json.decode(response.content, type=_Page)
                links, base, version = page.files, "", str(page.meta.get("api-version", "1.0"))
            else:
                anchors = _Anchors(decode(response.content))
                links, base, version = anchors.links, anchors.base, anchors.version
        if version.partition(".")[0] != "1":
            raise EnvsolveError(
                f"{_public(url)} speaks version {version} of the index API, and envsolve reads 1",
                "Upgrade envsolve, or name another index with --index-url.",
            )
        base = urljoin(response.url, base)
        return [msgspec.structs.replace(link, url=urljoin(base, link.url)) for link in links]

    def wheels(self, project: str) -> list[Wheel]:
        """The wheels of its final releases that are not yanked, oldest release first."""
        wheels = list(filter(None, map(_wheel, self.links(project))))
        if not wheels:
            raise EnvsolveError(f"{_public(self._url)}{project}/ lists no wheels", _HINT)
        return sorted(wheels, key=lambda wheel: (wheel.version, wheel.filename))

    def read(self, wheel: Wheel, members: str) -> Excerpt:
        """The members of `wheel` whose whole path matches the pattern `members`."""
        key = hashlib.sha256(f"{wheel.filename} {wheel.sha256 or wheel.url} {members}".encode())
        path = self._cache / f"{key.hexdigest()}.json.gz"
        try:
            return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Excerpt)
        except (OSError, EOFError, zlib.error, msgspec.DecodeError):
            excerpt = self._download(wheel, members)
        write_atomic(path, gzip.compress(msgspec.json.encode(excerpt)))
        return excerpt

    def _download(self, wheel: Wheel, members: str) -> Excerpt:
        try:
            with zipfile.ZipFile(RemoteFile(self, wheel.url)) as archive:
                chosen = [m for m in archive.infolist() if re.fullmatch(members, m.filename)]
                if not chosen or sum(m.file_size for m in chosen) > _MAX_READ:
                    raise zipfile.BadZipFile("it does not hold the expected files")
                files = {m.filename: decode(archive.read(m)) for m in chosen}
        except (zipfile.BadZipFile, zlib.error) as error:
            raise EnvsolveError(f"cannot read {wheel.filename}: {error}", _HINT) from error
        return Excerpt(files, datetime.date(*max(m.date_time for m in chosen)[:3]))

    @contextmanager
    def get(self, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        """A response whose body is yet to be read. Any failure is worded without credentials."""
        # As with pip, the index's login also serves the links that lead back to its server.
        login = get_auth_from_url(self._url)
        auth = login if any(login) and _server(url) == _server(self._url) else None
        try:
            with self._session.get(
                url,
                headers=headers,
                auth=auth,
                verify=self._verify,
                timeout=self._timeout,
                stream=True,
            ) as got:
                if not got.ok:
                    kind = NotFound if got.status_code == 404 else EnvsolveError
                    raise kind(f"{_public(url)} answered HTTP {got.status_code}", _HINT)
                yield got
        except (OSError, msgspec.DecodeError) as error:
            raise EnvsolveError(f"cannot read {_public(url)}: {_public(error)}", _HINT) from None


class RemoteFile(io.RawIOBase):
    """A file on a server, read by HTTP ranges. It starts from the end, as zipfile does."""

    def __init__(self, index: Index, url: str) -> None:
        self._index, self._url = index, url
        self._position = 0
        # Some CDNs refuse the suffix form of a range, so the size comes from a first byte.
        self._fetch(0, 0)
        self._fetch(max(0, self._size - _READ_AHEAD), self._size - 1)

    def _fetch(self, first: int, last: int) -> None:
        headers = {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
        with self._index.get(self._url, headers) as response:
            given = response.headers.get("Content-Range", "")
            span = re.fullmatch(rf"bytes {first}-{last}/(\d+)", given)
            if response.status_code != 206 or not span:
                raise EnvsolveError(
                    f"the server ignored a range request for {_public(self._url)}",
                    "Torch's wheels add up to tens of gigabytes, so envsolve does not download "
                    "them whole. Name an index that serves ranges with --index-url.",
                )
            self._start, self._block, self._size = first, response.content, int(span[1])

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        first = self._position
        end = self._size if size < 0 else min(first + size, self._size)
        if end <= first:
            return b""
        if end - first > _MAX_READ:
            raise zipfile.BadZipFile("a part of it is implausibly large")
        if first < self._start or end > self._start + len(self._block):
            self._fetch(first, min(max(end, first + _READ_AHEAD), self._size) - 1)
        self._position = end
        return self._block[first - self._start : end - self._start]


def _wheel(link: Link) -> Wheel | None:
    try:
        _, version, _, tags = parse_wheel_filename(link.filename)
    except (InvalidWheelFilename, InvalidVersion):
        return None
    if link.yanked or version.is_prerelease or version.local:
        return None
    return Wheel(
        filename=link.filename,
        url=link.url,
        version=version,
        tags=tags,
        sha256=link.hashes.get("sha256", ""),
        uploaded=link.upload_time.date() if link.upload_time else None,
    )


def _server(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def _public(text: object) -> str:
    """`text` without the credentials or query of any URL in it."""
    return re.sub(r"(?<=//)[^/\s]*@|\?\S*", "", str(text))
