"""The releases that a plan can install, from every place where setup looks for packages."""

import datetime
import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache, partial

from packaging.version import Version

from envsolve.index import archives, reach
from envsolve.index.http import Client, Refused
from envsolve.index.listings import (
    Link,
    PackageIndex,
    Release,
    installs_on,
    link_to,
    links_at,
    releases_among,
)
from envsolve.index.mirror import index_url, is_on
from envsolve.index.pip_config import pip_settings
from envsolve.model import outages
from envsolve.model.errors import EnvsolveError
from envsolve.model.outages import Outage
from envsolve.model.plan import Plan
from envsolve.model.versions import admits, exact, rules_out

_KEPT_OPEN = 8


def outage_of(page: str, name: str, error: EnvsolveError) -> Outage:
    """A server that answers may have other wheels. S3 says 403 for a name that it lacks."""
    if isinstance(error, Refused | reach.Lacking):
        return outages.at(page, reach.reason(error), name)
    return outages.of_host(page, reach.reason(error))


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
        self._page = cache(lambda place: links_at(place, self.client))
        self._all = cache(self._find)
        self.of = cache(self._list)
        self.files = lru_cache(_KEPT_OPEN)(lambda one: archives.members(one, self.client))

    @cached_property
    def pip(self) -> dict[str, str]:
        return pip_settings()

    @cached_property
    def indexes(self) -> list[str]:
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
    def client(self) -> Client:
        return Client(self.pip, [*self.indexes, *self._pages], retries=1)

    def _find(self, name: str) -> list[Release]:
        found = releases_among((link for page in self._pages for link in self._page(page)), name)
        for url in self.indexes:
            found += PackageIndex(url, self.client).releases(name)
        return found

    def best(
        self, name: str, spec: str, as_of: datetime.date | None, *, sdist: bool = False
    ) -> Release | None:
        """Return the release that an installer would take: as a wheel, unless `sdist` is set."""

        def rank(release: Release) -> tuple[object, ...]:
            too_late = bool(as_of and release.date and release.date > as_of)
            version = release.version
            return not too_late, not version.is_prerelease, version, release.is_wheel

        found = self._installable(self._all(name), spec)
        return max((r for r in found if not (sdist and r.is_wheel)), key=rank, default=None)

    def links_at(self, page: str) -> list[Link]:
        """Read a page that may well be out of reach, and give it only seconds to answer."""
        return reach.in_time(partial(links_at, page, reach.impatient(self.pip, [page])), page)

    def wheel_at(self, place: str, name: str, spec: str) -> Link:
        """Return the newest wheel inside `spec` on such a page, or the one wheel that `place` is.

        Raises Lacking if there is none, and another error if it cannot be downloaded.
        """
        link = link_to(place)
        if not link.filename.endswith(".whl"):
            listed = self.links_at(place)
            found = self._installable(releases_among(listed, name), spec)
            best = max((r for r in found if r.is_wheel), key=lambda r: r.version, default=None)
            if best is None:
                what = f"it has no wheel of {name}{spec} for Python {self._python}"
                raise reach.Lacking(what, has_others=bool(listed))
            link = best.link
        client = reach.impatient(self.pip, [place])
        reach.in_time(partial(reach.begin_file, link.url, client), link.url)
        return link

    def _list(self, name: str) -> list[Release]:
        """Return the releases that need no compiling, oldest first.

        An sdist stands in only for a release that has no wheel at all, since one whose wheels are
        for other Pythons would have to be compiled. So would one from before the first wheel of a
        compiled package.
        """
        with_wheels = {release.version for release in self._all(name) if release.is_wheel}
        usable = self._installable(self._all(name), "")
        compiled = (r for r in usable if r.is_wheel and not r.filename.endswith("-any.whl"))
        first = min((release.version for release in compiled), default=Version("0"))
        chosen: dict[Version, Release] = {}
        for release in usable:
            if release.is_wheel or (release.version not in with_wheels and release.version > first):
                chosen.setdefault(release.version, release)
        found = [chosen[version] for version in sorted(chosen)]
        return [release for release in found if not release.version.is_prerelease] or found

    def _installable(self, releases: Iterable[Release], spec: str) -> list[Release]:
        """Return those inside `spec` that install on the plan's Python and platform."""
        return [
            release
            for release in releases
            if admits(spec, str(release.version))
            and (not release.link.yanked or exact(spec))
            and not rules_out(release.link.requires_python or "", f"{self._python}.99")
            and (not release.is_wheel or installs_on(release.tags, self._platform, self._python))
        ]
