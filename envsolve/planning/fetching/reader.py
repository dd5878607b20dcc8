"""Fetching the source of one requirement, at the revision that suits the plan."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import parse_qs, urldefrag

from msgspec.structs import replace
from packaging.requirements import Requirement as Line

from envsolve.index import sources
from envsolve.index.client import Link
from envsolve.index.releases import Releases
from envsolve.kb import Knowledge
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Companion, Plan
from envsolve.model.plan.companions import Source
from envsolve.model.project.readings import Reading
from envsolve.model.requirements import name_of
from envsolve.model.specs import both, exact
from envsolve.planning.fetching.trees import Dependency, Wanted
from envsolve.scanning.source import locate
from envsolve.solver.packages import refs
from envsolve.solver.packages.requirements import companion_named

_LATER_COMMITS = 6  # how many are tried, at growing distances, where the planned one cannot build


class Fetched(NamedTuple):
    reading: Reading | None = None
    source: Source | None = None


class _Revision(NamedTuple):
    tree: Dependency
    commit: str
    dated: bool = False
    note: str = ""


class Reader:
    """Each source is fetched and scanned once, however often the plan is made again."""

    def __init__(self, plan: Plan, pins: Mapping[str, str], tell: Callable[[str], None]) -> None:
        """`pins` are a lock's lines, by the requirement that each stands for."""
        self._releases, self._pins, self._tell = Releases(plan), pins, tell
        self._best = cache(self._releases.best)
        self._has_wheel = cache(self._releases.has_wheel)
        self._scanned = cache(Dependency)
        self._revisions: dict[object, _Revision] = {}

    def plain(self, line: str, plan: Plan) -> Fetched:
        """A reading only where it comes as an sdist whose build needs something of the plan."""
        wanted, name = Line(line), name_of(line)
        known = Knowledge().wheels.get((name, plan.platform))
        if wanted.url or (known and known.lookup(plan.python)):
            return Fetched()
        link = self._release(name, str(wanted.specifier), plan)
        if link is None or link.filename.endswith(".whl"):
            return Fetched()
        tree, _ = self._unpacked(link.url, link.hashes.get("sha256", ""), ".", Wanted())
        if tree.isolated and tree.compiles == "none":
            return Fetched()
        return Fetched(tree.reading(name, "", str(link.version(name))))

    def companion(self, companion: Companion, plan: Plan) -> Fetched:
        planned = Line(companion.requirement)
        wanted = Line(self._pins.get(companion.requirement, companion.requirement))
        name, url, spec = companion.name, wanted.url or "", str(wanted.specifier)
        if companion.wheel:
            return Fetched(self._lacking_wheel(companion, spec))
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
                pinned=f"{name} @ {refs.with_ref(url, commit)}",
                url=sources.public(sources.split_git(url)[0]),
                commit=commit,
                dated=dated,
            )
        else:
            pinned, (address, fragment) = f"{name} @ {url}", urldefrag(url)
            sha256 = parse_qs(fragment).get("sha256", [""])[0]
            if not url:
                link = self._release(name, spec, plan, sdist=True)
                if link is None:
                    raise EnvsolveError(f"no index has an sdist of {companion.requirement}")
                version = str(link.version(name))
                pinned, address = f"{name}=={version}", link.url
                sha256 = link.hashes.get("sha256", "")
            tree, sha256 = self._unpacked(
                address, sha256, sources.split_git(url)[2], _wanted(companion)
            )
            source = Source(pinned=pinned, url=sources.public(address), sha256=sha256)
        if obstacle := tree.obstacle(plan):
            note = f"{name} is not expected to build: its {obstacle}."
        source = replace(
            source, installs=tree.installs(companion, plan), patches=tree.patches(plan)
        )
        reading = tree.reading(name, planned.url or "", version)
        return Fetched(replace(reading, note=note, unbuilt=unbuilt), source)

    def _release(self, name: str, spec: str, plan: Plan, *, sdist: bool = False) -> Link | None:
        packages = plan.recipe.packages
        limits = (str(Line(c).specifier) for c in packages.constraints if name_of(c) == name)
        as_of = None if name in packages.undated or exact(spec) else packages.as_of
        return self._best(name, spec if exact(spec) else both(spec, *limits), as_of, sdist)

    def _lacking_wheel(self, companion: Companion, spec: str) -> Reading | None:
        """A reading that sends the planner to the source, where a page lacks the planned wheel."""
        page = companion.find_links
        try:
            if not page or page.endswith(".whl") or self._has_wheel(page, companion.name, spec):
                return None
            why = f"{page} has no wheel of {companion.requirement} for this Python"
        except EnvsolveError as error:
            why = str(error)
        self._tell(f"warning: not using the wheel of {companion.name}: {why}")
        return Reading(name=companion.name, url=page, lacks_wheel=True)

    def _unpacked(
        self, url: str, sha256: str, folder: str, wanted: Wanted
    ) -> tuple[Dependency, str]:
        archive = sources.download(url, sha256, self._releases.pip)
        return self._scanned(
            locate(archive, archive.parent)[0], folder, wanted
        ), archive.parent.name

    def _revision(
        self, companion: Companion, url: str, plan: Plan, unbuilt: str, *, locked: bool
    ) -> _Revision:
        """The first candidate that nothing is known to stop; failing that, the first."""
        remote, ref, folder = sources.split_git(url)
        with sources.Clone(remote) as clone:
            as_of = companion.as_of.isoformat() if companion.as_of else ""
            # The knowledge's release is surer than a commit from before the plan's torch.
            released = Knowledge().torches[plan.torch.version].date.isoformat()
            own = "" if companion.default_ref and released <= as_of and not locked else ref
            commit = clone.commit(own, as_of)
            dated = not locked and clone.commit(ref) != commit
            first = _Revision(self._checked_out(clone, commit, folder, companion), commit, dated)
            why = "build failed" if commit == unbuilt else first.tree.obstacle(plan)
            if locked or plan.request.strict or not why:
                return first
            # After a real failure nothing tells which commit repaired it, so the last is taken.
            if companion.fallback_ref or own != ref or commit == unbuilt:
                others = [clone.commit(companion.fallback_ref or ref)]
            else:
                others = _spread(clone.later(commit))
            for other in others:
                tree = self._checked_out(clone, other, folder, companion)
                if not tree.obstacle(plan):
                    note = f"{companion.name} is taken at {other[:10]}, not {commit[:10]}"
                    return _Revision(tree, other, note=f"{note}, whose {why}.")
        return first._replace(dated=False)

    def _checked_out(
        self, clone: sources.Clone, commit: str, folder: str, companion: Companion
    ) -> Dependency:
        root = clone.checkout(commit)
        empty = sources.fill_submodules(root)
        if not (root / folder).is_dir():
            raise EnvsolveError(f"its commit {commit[:10]} has no folder {folder}")
        tree = self._scanned(root, folder, _wanted(companion))
        for path in empty.keys() & {s.path for s in tree.builds.submodules if s.needed}:
            raise EnvsolveError(f"its submodule {path} could not be fetched: {empty[path]}")
        return tree


def _wanted(companion: Companion) -> Wanted:
    """An optional extension stays off unless the authors or the knowledge turn it on."""
    if known := companion_named(companion.name, Knowledge()):
        return Wanted(opt_in=companion.compiled, jit=known.toolkit)
    asked = companion.options or dict(companion.env).keys() - {"FORCE_CUDA"}
    return Wanted(opt_in=bool(asked), jit=" @ " in companion.requirement)


def _spread(commits: list[str]) -> list[str]:
    """A few of them at doubling distances, ending with the last."""
    places = {(len(commits) - 1) >> shift for shift in range(_LATER_COMMITS)} if commits else ()
    return [commits[place] for place in sorted(places)]
