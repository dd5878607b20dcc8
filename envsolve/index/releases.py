"""Which file of a release an installer would take, from the indexes that pip is set to use."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from envsolve.index.client import Index, Link
from envsolve.index.mirror import index_url, pip_options
from envsolve.index.sources import cache, link_folders
from envsolve.model.plan import Plan
from envsolve.model.specs import exact

_PLATFORMS = {"linux-64": "linux.*x86_64", "linux-aarch64": "linux.*aarch64", "win-64": "win_amd64"}


class Releases:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.pip = plan, pip_options()
        named = plan.recipe.packages.indexes
        extra = [*self.pip.get("extra-index-url", "").split()]
        extra += (index.url for index in named if index.option != "--find-links")
        pages = [*self.pip.get("find-links", "").split()]
        pages += (index.url for index in named if index.option == "--find-links")
        self._pages = [url for url in pages if url.startswith("http")]
        unused = self.pip.get("no-index", "0").lower() in ("1", "true", "yes", "on")
        self._urls = [] if unused else [index_url(), *(u for u in extra if u.startswith("http"))]

    def _index(self, url: str) -> Index:
        return Index(url, cache(), timeout=15, retries=1, cert=self.pip.get("cert", ""))

    def best(self, name: str, spec: str, as_of: datetime.date | None, sdist: bool) -> Link | None:
        """A wheel of the newest release that fits, unless only an `sdist` will do."""
        files = [
            Link(path.name, path.absolute().as_uri())
            for folder in link_folders(self.pip)
            for path in sorted(folder.iterdir())
        ]
        files += (link for url in self._pages for link in self._index(url).page(url))
        files += (link for url in self._urls for link in self._index(url).files(name))
        files = [link for link in files if not (sdist and link.filename.endswith(".whl"))]
        return self._newest(files, name, spec, as_of)

    def has_wheel(self, page: str, name: str, spec: str) -> bool:
        wheels = (link for link in self._index(page).page(page) if link.filename.endswith(".whl"))
        return self._newest(wheels, name, spec, None) is not None

    def _newest(
        self, files: Iterable[Link], name: str, spec: str, as_of: datetime.date | None
    ) -> Link | None:
        usable: list[tuple[Version, Link]] = [
            (version, link)
            for link in files
            if (version := link.version(name))
            and SpecifierSet(spec).contains(version, prereleases=True)
            and (not link.yanked or exact(spec))
            and self._installs_here(link)
        ]

        def rank(found: tuple[Version, Link]) -> tuple[object, ...]:
            version, link = found
            timely = not (as_of and link.upload_time and link.upload_time.date() > as_of)
            return timely, not version.is_prerelease, version, link.filename.endswith(".whl")

        return max(usable, key=rank)[1] if usable else None

    def _installs_here(self, link: Link) -> bool:
        python = self.plan.python
        with suppress(InvalidSpecifier):  # installers pass over one that they cannot read
            if f"{python}.99" not in SpecifierSet(link.requires_python or ""):
                return False
        if not link.filename.endswith(".whl"):
            return True
        try:
            tags = parse_wheel_filename(link.filename)[3]
        except (InvalidWheelFilename, InvalidVersion):
            return False
        minor = int(python.partition(".")[2])
        earlier = ["3", *(f"3{number}" for number in range(minor + 1))]
        return any(
            re.fullmatch(f"any|(many)?{_PLATFORMS[self.plan.platform]}", tag.platform)
            and (
                tag.interpreter == f"cp3{minor}"
                or (
                    tag.interpreter[2:] in earlier
                    and (tag.interpreter[:2] == "py" or tag.abi == "abi3")
                )
            )
            for tag in tags
        )
