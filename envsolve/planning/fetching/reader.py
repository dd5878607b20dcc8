"""Fetching the source of one requirement, at the revision that suits the plan."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urldefrag

from msgspec.structs import replace
from packaging.requirements import Requirement as Line

from envsolve.index import git
from envsolve.index.downloads import download, local_path
from envsolve.index.listings import Release, link_to
from envsolve.index.releases import Releases, outage_of
from envsolve.kb import Knowledge
from envsolve.model import events, git_urls
from envsolve.model.errors import EnvsolveError
from envsolve.model.outages import Outage
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Companion, Source
from envsolve.model.private import without_user
from envsolve.model.project.readings import Reading
from envsolve.model.requirements import name_of, spec_for
from envsolve.model.versions import both, exact
from envsolve.planning.fetching.dependency import Dependency, OptionalParts
from envsolve.scanning.source import locate
from envsolve.solver.packages.requirements import companion_named

_LATER_COMMITS = 6  # how many are tried, at growing distances, where the planned one cannot build


class Fetched(NamedTuple):
    reading: Reading | None = None
    source: Source | None = None
    outage: Outage | None = None


class _Revision(NamedTuple):
    tree: Dependency
    commit: str
    dated: bool = False
    note: str = ""


class SourceReader:
    """Fetches and scans each source once, however often the plan is made again."""

    def __init__(self, plan: Plan, pins: Mapping[str, str], kb: Knowledge) -> None:
        """`pins` are a lock's lines, by the requirement that each stands for."""
        self._releases, self._pins, self._kb = Releases(plan), pins, kb
        self._scanned = cache(partial(Dependency, kb=kb))
        self._revisions: dict[object, _Revision] = {}

    def plain(self, line: str, plan: Plan) -> Fetched:
        """Read a requirement, if it comes as an sdist whose build needs something of the plan."""
        wanted, name = Line(line), name_of(line)
        known = self._kb.wheels.get((name, plan.platform))
        if wanted.url or (known and known.lookup(plan.python)):
            return Fetched()
        release = self._release(name, str(wanted.specifier), plan)
        if release is None or release.is_wheel:
            return Fetched()
        tree, _ = self._unpacked(release.link.url, release.link.sha256, ".", OptionalParts())
        if tree.isolated and tree.compiles == "none":
            return Fetched()
        return Fetched(tree.reading(name, "", str(release.version)))

    def companion(self, companion: Companion, plan: Plan) -> Fetched:
        """Pin and read a companion's source, or find its published wheel."""
        planned = Line(companion.requirement)
        wanted = Line(self._pins.get(companion.requirement, companion.requirement))
        name, url, spec = companion.name, wanted.url or "", str(wanted.specifier)
        if companion.wheel:
            return self._wheel(companion, url or companion.find_links, spec)
        if url.startswith("file:") and (folder := local_path(url)) and folder.is_dir():
            return self._own_folder(companion, folder, plan)
        if companion.install is None:  # only pip can fetch it
            return Fetched()
        version = note = unbuilt = ""
        if url.startswith("git+"):
            earlier = (r for r in plan.request.readings if (r.name, r.url) == (name, planned.url))
            unbuilt = next((reading.unbuilt for reading in earlier), "")
            key = url, plan.toolchain
            if key not in self._revisions:
                locked = wanted != planned
                self._revisions[key] = self._revision(companion, url, plan, unbuilt, locked=locked)
            tree, commit, dated, note = self._revisions[key]
            source = Source(
                pinned=f"{name} @ {git_urls.with_ref(url, commit)}",
                url=without_user(git_urls.split(url).remote),
                commit=commit,
                dated=dated,
            )
        else:
            pinned, (address, fragment) = f"{name} @ {url}", urldefrag(url)
            sha256 = parse_qs(fragment).get("sha256", [""])[0]
            if not url:
                release = self._release(name, spec, plan, sdist=True)
                if release is None:
                    raise EnvsolveError(f"no index has an sdist of {companion.requirement}")
                version, address = str(release.version), release.link.url
                pinned, sha256 = f"{name}=={version}", release.link.sha256
            tree, sha256 = self._unpacked(
                address, sha256, git_urls.split(url).folder, _wanted(companion, self._kb)
            )
            source = Source(pinned=pinned, url=without_user(address), sha256=sha256)
        if obstacle := tree.obstacle(plan):
            note = f"{name} is not expected to build: its {obstacle}."
        source = replace(
            source, installs=tree.installs(companion, plan), patches=tree.patches(plan)
        )
        reading = tree.reading(name, planned.url or "", version)
        return Fetched(replace(reading, note=note, unbuilt=unbuilt), source)

    def _own_folder(self, companion: Companion, folder: Path, plan: Plan) -> Fetched:
        """Read a folder of the user's, which pip builds as it is unless it needs a patch."""
        url = Line(companion.requirement).url or ""
        tree = self._scanned(folder, ".", _wanted(companion, self._kb))
        source = Source(pinned=companion.requirement, url=url, patches=tree.patches(plan))
        return Fetched(tree.reading(companion.name, url, ""), source)

    def _release(self, name: str, spec: str, plan: Plan, *, sdist: bool = False) -> Release | None:
        if exact(spec):
            return self._releases.best(name, spec, None, sdist=sdist)
        packages = plan.recipe.packages
        spec = both(spec, spec_for(name, packages.constraints))
        as_of = None if name in packages.undated else packages.as_of
        return self._releases.best(name, spec, as_of, sdist=sdist)

    def _wheel(self, companion: Companion, place: str, spec: str) -> Fetched:
        """Pin the very file by its hash, which many pages do not give."""
        if not companion.find_links:  # it is PyPI's
            return Fetched()
        try:
            link = link_to(place)
            link = link if link.sha256 else self._releases.wheel_at(place, companion.name, spec)
            sha256 = link.sha256 or download(link.url, "", self._releases.pip).parent.name
        except EnvsolveError as error:
            outage = outage_of(companion.find_links, companion.name, error)
            events.warn(outage.notice)
            return Fetched(outage=outage)
        pinned = f"{companion.name} @ {link.url}#sha256={sha256}"
        return Fetched(source=Source(pinned=pinned, url=without_user(link.url), sha256=sha256))

    def _unpacked(
        self, url: str, sha256: str, folder: str, wanted: OptionalParts
    ) -> tuple[Dependency, str]:
        """Download and scan an archive. Return it with its hash."""
        archive = download(url, sha256, self._releases.pip)
        root, _ = locate(archive, archive.parent)
        return self._scanned(root, folder, wanted), archive.parent.name

    def _revision(
        self, companion: Companion, url: str, plan: Plan, unbuilt: str, *, locked: bool
    ) -> _Revision:
        """Choose the first commit that nothing is known to stop; failing that, the planned one."""
        remote, ref, folder = git_urls.split(url)
        with git.Remote(remote) as clone:
            # The knowledge's release is surer than a commit from before the plan's torch.
            torch = plan.torch and self._kb.torches[plan.torch.version]
            is_timely = companion.as_of and (not torch or torch.date <= companion.as_of)
            own = "" if companion.default_ref and is_timely and not locked else ref
            commit = clone.commit(own, companion.as_of)
            dated = not locked and clone.commit(ref) != commit
            first = _Revision(self._checked_out(clone, commit, folder, companion), commit, dated)
            why = "build failed" if commit == unbuilt else first.tree.obstacle(plan)
            if locked or plan.request.strict or not why:
                return first
            # After a real failure nothing tells which commit repaired it, so the last is taken.
            if companion.fallback_ref or own != ref or commit == unbuilt:
                others = [clone.commit(companion.fallback_ref or ref)]
            else:
                others = _spread(clone.commits_after(commit))
            for other in others:
                tree = self._checked_out(clone, other, folder, companion)
                if not tree.obstacle(plan):
                    note = f"{companion.name} is taken at {other[:10]}, not {commit[:10]}"
                    return _Revision(tree, other, note=f"{note}, whose {why}.")
        return first._replace(dated=False)

    def _checked_out(
        self, clone: git.Remote, commit: str, folder: str, companion: Companion
    ) -> Dependency:
        root = clone.checkout(commit)
        empty = git.fill_submodules(root)
        if not (root / folder).is_dir():
            raise EnvsolveError(f"its commit {commit[:10]} has no folder {folder}")
        tree = self._scanned(root, folder, _wanted(companion, self._kb))
        for path in empty.keys() & {s.path for s in tree.builds.submodules if s.needed}:
            raise EnvsolveError(f"its submodule {path} could not be fetched: {empty[path]}")
        return tree


def _wanted(companion: Companion, kb: Knowledge) -> OptionalParts:
    """Decide on its optional extensions: off, unless the authors or the knowledge want them."""
    if known := companion_named(companion.name, kb):
        return OptionalParts(opt_in=companion.compiled, jit=known.toolkit)
    asked = companion.options or dict(companion.env).keys() - {"FORCE_CUDA"}
    return OptionalParts(opt_in=bool(asked), jit=" @ " in companion.requirement)


def _spread(commits: list[str]) -> list[str]:
    """Return a few of them at doubling distances, ending with the last."""
    places = {(len(commits) - 1) >> shift for shift in range(_LATER_COMMITS)} if commits else ()
    return [commits[place] for place in sorted(places)]
