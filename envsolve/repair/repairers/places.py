"""Where setup looks for packages: the indexes and the pages or folders of links."""

import io
import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, cast

import platformdirs

from envsolve.index import mirror
from envsolve.index.client import Index, Link, RemoteFile
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan

_READ_WHOLE = 16 << 20  # a larger zip is read by ranges
_LARGEST_TAR = 64 << 20


class File(NamedTuple):
    link: Link
    open: Callable[[], IO[bytes]]


class Places:
    def __init__(self, plan: Plan) -> None:
        self._own = plan.recipe.packages.indexes
        self._index, self._page = cache(self._connect), cache(self._read_page)

    @cached_property
    def _pip(self) -> dict[str, str]:
        return mirror.pip_options()

    def files(self, name: str) -> Iterator[File]:
        """Those of a project, from every place, as pip would see them."""
        extra = os.environ.get("UV_EXTRA_INDEX_URL") or self._pip.get("extra-index-url", "")
        indexes = [mirror.index_url(), *extra.split()]
        pages = os.environ.get("UV_FIND_LINKS") or self._pip.get("find-links", "")
        links = pages.replace(",", " ").split()
        for own in self._own:
            (links if own.option == "--find-links" else indexes).append(own.url)
        for url in (url for url in dict.fromkeys(indexes) if url.startswith("http")):
            index = self._index(url)
            yield from (File(link, partial(_fetch, index, link)) for link in index.files(name))
        for place in links:
            yield from (file for file in self._page(place) if file.link.version(name))

    def _connect(self, url: str) -> Index:
        folder = platformdirs.user_cache_path("envsolve", appauthor=False) / "wheels"
        return Index(url, folder, cert=self._pip.get("cert", ""))

    def _read_page(self, place: str) -> list[File]:
        if place.startswith("http"):
            index = self._index(place)
            return [File(link, partial(_fetch, index, link)) for link in index.page(place)]
        paths = Path(place.removeprefix("file://")).glob("*")
        return [File(Link(path.name, ""), partial(_load, path)) for path in paths]


def _load(path: Path) -> IO[bytes]:
    return io.BytesIO(path.read_bytes())


def _fetch(index: Index, link: Link) -> IO[bytes]:
    with index.get(link.url, {"Accept-Encoding": "identity"}) as response:
        size = int(response.headers.get("Content-Length", 0))
        if link.filename.endswith((".whl", ".zip")) and size > _READ_WHOLE:
            return cast(IO[bytes], RemoteFile(index, link.url))
        content = io.BytesIO()
        for chunk in response.iter_content(1 << 20):
            if content.write(chunk) and content.tell() > _LARGEST_TAR:
                raise EnvsolveError(f"{link.filename} is too large to read")
        content.seek(0)
        return content
