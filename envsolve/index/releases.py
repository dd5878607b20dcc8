"""The releases that a plan can install, from every place where setup looks for packages."""

import datetime
import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache

from packaging.version import Version

from envsolve.index import archives
from envsolve.index.http import Client
from envsolve.index.listings import Link, PackageIndex, links_at
from envsolve.index.mirror import index_url, is_on
from envsolve.index.pip_config import pip_settings
from envsolve.index.tags import installs_on
from envsolve.model.plan import Plan
from envsolve.model.specs import exact, rules_out
from envsolve.model.versions import admits

_KEPT_OPEN = 8


class Release:
    """A version of a package, and the file that stands for it."""

    def __init__(self, version: Version, link: Link) -> None:
        self.version, self.link = version, link
        self.date, self.is_wheel = link.date, link.is_wheel


def last_by(releases: Sequence[Release], date: datetime.date | None) -> Release | None:
    """Return the last of `releases` that is known to have been there on that day."""
    return next((r for r in reversed(releases) if date and r.date and r.date <= date), None)


class Releases:
    """Each listing is read once, and nothing is read before it is asked for."""

    def __init__(self, plan: Plan) -> None:
        self._python, self._platform = plan.python, plan.platform
        own = plan.recipe.packages.indexes
        self._own_indexes = [index.url for index in own if index.option != "--find-links"]
        self._own_pages = [index.url for index in own if index.option == "--find-links"]
        self._page = cache(lambda place: links_at(place, self._client))
        self._links = cache(self._find_links)
        self.of = cache(self._list)
        self.files = lru_cache(_KEPT_OPEN)(self._read)

    @cached_property
    def pip(self) -> dict[str, str]:
        return pip_settings()

    @cached_property
    def _indexes(self) -> list[str]:
        if is_on(self.pip.get("no-index", "")):
            return []
        extra = os.environ.get("UV_EXTRA_INDEX_URL") or self.pip.get("extra-index-url", "")
        urls = dict.fromkeys((index_url(self.pip), *extra.split(), *self._own_indexes))
        return [url for url in urls if url.startswith("http")]

    @cached_property
    def _pages(self) -> list[str]:
        given = os.environ.get("UV_FIND_LINKS", "").replace(",", " ")
        return [*(given or self.pip.get("find-links", "")).split(), *self._own_pages]

    @cached_property
    def _client(self) -> Client:
        return Client(self.pip, [*self._indexes, *self._pages], retries=1)

    def _find_links(self, name: str) -> list[Link]:
        links = [link for page in self._pages for link in self._page(page)]
        for url in self._indexes:
            links += PackageIndex(url, self._client).links(name)
        return links

    def best(
        self, name: str, spec: str, as_of: datetime.date | None, *, sdist: bool = False
    ) -> Release | None:
        """Return the release that an installer would take: as a wheel, unless `sdist` is set."""

        def rank(release: Release) -> tuple[object, ...]:
            too_late = bool(as_of and release.date and release.date > as_of)
            version = release.version
            return not too_late, not version.is_prerelease, version, release.is_wheel

        found = self._installable(self._links(name), name, spec)
        return max((r for r in found if not (sdist and r.is_wheel)), key=rank, default=None)

    def has_wheel(self, page: str, name: str, spec: str) -> bool:
        return any(r.is_wheel for r in self._installable(self._page(page), name, spec))

    def _list(self, name: str) -> list[Release]:
        """Return the releases that need no compiling, oldest first.

        An sdist stands in only for a release that has no wheel at all, since one whose wheels are
        for other Pythons would have to be compiled. So would one from before the first wheel of a
        compiled package.
        """
        links = self._links(name)
        with_wheels = {link.version(name) for link in links if link.is_wheel}
        usable = self._installable(links, name, "")
        compiled = (r for r in usable if r.is_wheel and not r.link.filename.endswith("-any.whl"))
        first = min((release.version for release in compiled), default=Version("0"))
        chosen: dict[Version, Release] = {}
        for release in usable:
            if release.is_wheel or (release.version not in with_wheels and release.version > first):
                chosen.setdefault(release.version, release)
        found = [chosen[version] for version in sorted(chosen)]
        return [release for release in found if not release.version.is_prerelease] or found

    def _read(self, release: Release) -> dict[str, archives.Opener]:
        return archives.members(release.link, self._client)

    def _installable(self, links: Iterable[Link], name: str, spec: str) -> list[Release]:
        """Return a release for each file inside `spec` that installs on the plan's Python."""
        return [
            Release(version, link)
            for link in links
            if (version := link.version(name))
            and admits(spec, str(version))
            and (not link.yanked or exact(spec))
            and not rules_out(link.requires_python or "", f"{self._python}.99")
            and (not link.is_wheel or installs_on(link.tags, self._platform, self._python))
        ]
