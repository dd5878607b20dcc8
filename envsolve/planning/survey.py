"""Finding the sources of a plan that do not serve, before gigabytes are fetched from the others."""

import itertools
from collections.abc import Iterator
from functools import partial

import msgspec
from msgspec.structs import replace

from envsolve.index import archives, git, reach
from envsolve.index.channels import channel_urls
from envsolve.index.downloads import cache_folder
from envsolve.index.reach import Lacking
from envsolve.index.releases import Releases, outage_of
from envsolve.model import git_urls, outages
from envsolve.model.errors import EnvsolveError
from envsolve.model.outages import Outage
from envsolve.model.plan import Plan, Toolkit, Torch
from envsolve.model.plan.packages import Companion
from envsolve.model.requirements import name_of, spec_of

Ways = list[Outage]  # what to do without, the likeliest first
_MAKERS = ("pytorch", "nvidia")  # PyPI and conda-forge can often stand in for all that they have


def ways_around(part: Torch | Toolkit, why: str) -> Ways:
    if isinstance(part, Torch):
        one = Outage(part.source, why, outages.torch_part(part.version, part.cuda))
    else:
        one = Outage(part.source, why, outages.toolkit_part(part.version))
    return [Outage(part.source, why), one] if part.source in _MAKERS else [one]


class _Package(msgspec.Struct):
    name: str


class _Repodata(msgspec.Struct):
    packages: dict[str, _Package] = {}
    newer: dict[str, _Package] = msgspec.field(default_factory=dict, name="packages.conda")


class Survey:
    """PyPI and conda-forge are the yardstick: where they are silent too, no source is blamed."""

    def __init__(self, plan: Plan, releases: Releases) -> None:
        self._plan, self._releases = plan, releases

    def failing(self) -> Iterator[Ways]:
        """Yield the ways around each source that does not serve."""
        found = itertools.chain(self.of_pip(), self._toolkit(), self._wheels(), self._repos())
        return (ways for ways in found if self.is_online())

    def of_pip(self) -> Iterator[Ways]:
        """Yield those for the places without which the pip packages cannot be resolved."""
        yield from self._torch()
        yield from self._indexes()

    def is_online(self) -> bool:
        main = [f"{url.rstrip('/')}/pip/" for url in self._releases.indexes[:1]]
        return bool(main) and not reach.silent(main, self._releases.pip, patient=True)

    def has_conda_forge(self) -> bool:
        listing = f"{channel_urls(('conda-forge',))[0]}/noarch/repodata.json"
        return not reach.silent([listing], self._releases.pip, patient=True)

    def _torch(self) -> Iterator[Ways]:
        index, torch = self._plan.recipe.torch_index, self._plan.torch
        if not (index and torch):
            return
        try:
            for line in self._plan.recipe.torch:
                self._releases.wheel_at(f"{index}/{name_of(line)}/", name_of(line), spec_of(line))
        except EnvsolveError as error:
            ways = ways_around(torch, reach.reason(error))
            # Where the index only lacks a file, it may have that very torch for another CUDA.
            yield ways[1:] if isinstance(error, Lacking) and error.has_others else ways

    def mirror_lacks_torch(self) -> bool:
        lines, best = self._plan.recipe.torch, self._releases.best
        return self.is_online() and not all(best(name_of(x), spec_of(x), None) for x in lines)

    def _toolkit(self) -> Iterator[Ways]:
        toolkit, channels = self._plan.toolkit, self._plan.recipe.channels[:-1]
        if toolkit and channels:
            folder = f"{channel_urls(channels)[0]}/{self._plan.platform}"
            try:
                reach.in_time(partial(self._find_nvcc, folder), folder)
            except EnvsolveError as error:
                # conda may have a proxy or a certificate that is not known here.
                if self.has_conda_forge():
                    yield ways_around(toolkit, reach.reason(error))

    def _find_nvcc(self, folder: str) -> None:
        if not folder.startswith("http"):
            return
        client = reach.impatient(self._releases.pip, [folder])
        with client.get(f"{folder}/repodata.json", {}) as response:
            try:
                listed = msgspec.json.decode(response.content, type=_Repodata)
            except msgspec.DecodeError:
                raise Lacking("it is not a conda channel") from None
        files = [
            f for f, one in (listed.packages | listed.newer).items() if one.name == "cuda-nvcc"
        ]
        if not files:
            raise Lacking("it has no cuda-nvcc")
        reach.begin_file(f"{folder}/{files[-1]}", client)

    def _indexes(self) -> Iterator[Ways]:
        """An index that refuses may only want a login, or lack that name. A page must be read."""
        trusted = self._releases.pip.get("trusted-host", "").split()  # with any certificate
        for index in self._plan.recipe.packages.indexes:
            if any(f"://{host}" in index.url for host in trusted):
                continue
            if index.option != "--find-links":
                if reach.silent([f"{index.url.rstrip('/')}/pip/"], self._releases.pip):
                    yield [outages.at(index.url, reach.SILENT)]
            elif index.url.startswith("http"):
                try:
                    self._releases.links_at(index.url)
                except EnvsolveError as error:
                    yield [outages.at(index.url, reach.reason(error))]

    def _repos(self) -> Iterator[Ways]:
        """Ask git itself, as it has its own proxies, logins and mirrors."""
        for one in self._plan.recipe.packages.companions:
            url = one.requirement.partition(" @ ")[2]
            if url.startswith("git+") and not one.source:
                remote = git_urls.split(url).remote
                words = ("ls-remote", "--", remote, "HEAD")
                if git.capture(cache_folder(), *words, seconds=3 * reach.SECONDS).code:
                    outage = outages.at(f"git+{remote}", "git cannot read it")
                    yield [replace(outage, on_pypi=self._is_released(one, url))]

    def _is_released(self, one: Companion, url: str) -> bool:
        """Tell whether PyPI's package of that name says that it comes from this very repo."""
        if git_urls.names_commit(url) or one.editable:
            return False
        tag = git_urls.tagged_version(url)
        try:
            release = self._releases.best(one.name, tag and f"=={tag}", one.as_of)
            if not (release and release.is_wheel):
                return False
            about = archives.metadata_of(release.link, self._releases.client)
        except archives.UNREADABLE:
            return False
        homes = (*about.get_all("Home-page", []), *about.get_all("Project-URL", []))
        return any(git_urls.same_repo(url, home.rpartition(" ")[2]) for home in homes)

    def _wheels(self) -> Iterator[Ways]:
        for one in self._plan.recipe.packages.companions:
            is_kept = one.source and (cache_folder() / one.source.sha256).is_dir()
            if one.wheel and one.find_links and not is_kept:
                try:
                    place = one.source.url if one.source else one.find_links
                    self._releases.wheel_at(place, one.name, spec_of(one.requirement))
                except EnvsolveError as error:
                    yield [outage_of(one.find_links, one.name, error)]
