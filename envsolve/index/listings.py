"""The files that a package index, a page of links or a folder lists, and where each installs."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from envsolve.index.downloads import local_path
from envsolve.index.http import HINT, Client, NotFound, shown
from envsolve.index.mirror import index_url
from envsolve.index.pip_config import pip_settings
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode
from envsolve.model.values import Platform
from envsolve.model.versions import parse

_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = {"Accept": f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01"}


class Link(msgspec.Struct, rename="kebab"):
    """A file, as the JSON form of the simple API describes it."""

    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: datetime.datetime | None = None
    requires_python: str | None = None

    @property
    def sha256(self) -> str:
        return self.hashes.get("sha256", "")


def link_to(address: str) -> Link:
    """Return the file at an address, which may end in its hash."""
    url, fragment = urldefrag(address)
    kind, _, digest = fragment.partition("=")
    return Link(unquote(urlsplit(url).path.rpartition("/")[2]), url, {kind: digest})


class Release:
    """A version of a package, and a wheel or an sdist of it."""

    def __init__(self, version: Version, link: Link) -> None:
        self.version, self.link, self.filename = version, link, link.filename
        self.date = link.upload_time.date() if link.upload_time else None
        self.is_wheel = link.filename.endswith(".whl")

    @cached_property
    def tags(self) -> frozenset[Tag]:
        """A wheel's tags. An sdist has none."""
        try:
            return parse_wheel_filename(self.filename)[3]
        except ValueError:
            return frozenset()


def releases_among(links: Iterable[Link], project: str) -> list[Release]:
    """Return a release for each wheel and sdist of a project."""
    name = re.sub(r"[-_.]+", "[-_.]+", project)
    pattern = re.compile(rf"(?i){name}-(\d[^-]*?)(-.+\.whl|\.(zip|tgz|tar(\.\w+)?))")
    found = []
    for link in links:
        if parts := pattern.fullmatch(link.filename):
            with suppress(InvalidVersion):
                found.append(Release(Version(parts[1]), link))
    return found


class _JsonPage(msgspec.Struct):
    files: list[Link]
    meta: dict[str, object] = {}


class _HtmlPage(HTMLParser):
    """A PEP 503 page, which is all that many mirrors serve."""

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
            link = link_to(values.get("href") or "")
            link.yanked = "data-yanked" in values
            link.requires_python = values.get("data-requires-python")
            self.links.append(link)


def links_at(place: str, client: Client) -> list[Link]:
    """Return the files of a page or a folder, as --find-links takes them, with absolute URLs."""
    if folder := local_path(place):
        return [Link(path.name, path.absolute().as_uri()) for path in sorted(folder.glob("*"))]
    with client.get(place, _ACCEPT) as response:
        content = response.content
    if response.headers.get("Content-Type", "").lower().startswith(_JSON):
        try:
            page = msgspec.json.decode(content, type=_JsonPage)
        except msgspec.DecodeError as error:
            raise EnvsolveError(f"cannot read {shown(place)}: {error}", HINT) from None
        links, base, version = page.files, "", str(page.meta.get("api-version", "1.0"))
    else:
        html = _HtmlPage(decode(content))
        links, base, version = html.links, html.base, html.version
    if version.partition(".")[0] != "1":
        raise EnvsolveError(
            f"{shown(place)} speaks version {version} of the index API, and envsolve reads 1",
            "Upgrade envsolve, or name another index with --index-url.",
        )
    base = urljoin(response.url, base)
    return [msgspec.structs.replace(link, url=urljoin(base, link.url)) for link in links]


class PackageIndex:
    """An index that speaks the simple API."""

    def __init__(self, url: str, client: Client) -> None:
        self.url, self.client = url, client

    @classmethod
    def configured(cls, url: str = "", timeout: float = 30) -> "PackageIndex":
        """Open the index at `url`, or else the one that the user has set for pip or uv."""
        pip = pip_settings()
        url = index_url(pip, url)
        return cls(url, Client(pip, [url], timeout=timeout))

    def page_of(self, project: str) -> str:
        return f"{self.url.rstrip('/')}/{canonicalize_name(project)}/"

    def releases(self, project: str) -> list[Release]:
        """Return a project's files; none, if the index has no such project."""
        try:
            return releases_among(links_at(self.page_of(project), self.client), project)
        except NotFound:
            return []

    def has(self, project: str) -> bool:
        """Tell whether it has a project, without reading a listing that may run to megabytes."""
        try:
            with self.client.get(self.page_of(project), _ACCEPT):
                return True
        except NotFound:
            return False


def platform_of(tag: Tag) -> Platform | None:
    """Return None for a pure wheel, and for a platform that envsolve does not plan for."""
    if tag.platform.startswith(("linux", "manylinux")):
        if tag.platform.endswith("_x86_64"):
            return "linux-64"
        if tag.platform.endswith("_aarch64"):
            return "linux-aarch64"
    return "win-64" if tag.platform == "win_amd64" else None


def installs_on(tags: Iterable[Tag], platform: Platform, python: str = "") -> bool:
    """Tell whether a wheel with these tags installs there; without `python`, on some Python."""
    return any(
        (tag.platform == "any" or platform_of(tag) == platform)
        and (not python or (tag.interpreter, tag.abi) in _interpreters(python))
        for tag in tags
    )


@cache
def _interpreters(python: str) -> set[tuple[str, str]]:
    major, minor = version = parse(python).release[:2]
    abi = f"cp{major}{minor}m" if version < (3, 8) else f"cp{major}{minor}"
    tags = (*cpython_tags(version, [abi], ["any"]), *compatible_tags(version, None, ["any"]))
    return {(tag.interpreter, tag.abi) for tag in tags}
