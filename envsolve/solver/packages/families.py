"""OpenMMLab's packages assert each other's versions on import, so they are chosen together."""

import datetime
import re
from collections.abc import Iterator, Mapping
from itertools import combinations

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import MemberRelease
from envsolve.model import git_urls
from envsolve.model.plan.packages import Deviation, Fix
from envsolve.model.project import Project, Requirement
from envsolve.model.project.reach import is_within
from envsolve.model.values import Value
from envsolve.model.versions import admits, both, exact, overlap, parse

MMCV = ("mmcv-full", "mmcv", "mmcv-lite")
_FIRST, _SECOND = "<1.99", ">=2.0.0rc0"  # mmcv-full ends where mmcv takes in its operators

Specs = Mapping[str, str]


class Family(Value, frozen=True):
    requirements: dict[str, Requirement]  # the repo's, with its members settled
    within: dict[str, str]  # the versions that the others accept of each
    wider: str = ""  # those of mmcv, once `fixes` relax the assertions
    fixes: tuple[Fix, ...] = ()
    deviations: tuple[Deviation, ...] = ()


def settle(
    requirements: Mapping[str, Requirement], limits: Specs, project: Project, kb: Knowledge
) -> Family:
    """Choose members that accept each other. `limits` are what the repo's own copies assert."""
    stated = {_member(r, kb): r for r in requirements.values() if r.name not in MMCV}
    stated = {name: _versioned(r, name, kb) for name, r in stated.items() if name}
    copies = [_versioned(requirements[name], "mmcv", kb) for name in MMCV if name in requirements]
    if not (stated or copies):
        return Family(dict(requirements), {})
    others = {n: r for n, r in requirements.items() if n not in MMCV and not _member(r, kb)}
    if copies:
        stated["mmcv"] = next((copy for copy in copies if copy.spec), copies[0])
    ranges = {name: spec for name, spec in limits.items() if name in kb.members}
    ranges["mmcv"] = _interface(stated.get("mmcv"), ranges.get("mmcv", ""), project, kb)
    chosen = _Search(stated, project.date, kb).best(ranges)
    for release in chosen:
        for name, spec in release.asserts.items():
            ranges[name] = both(ranges.get(name, ""), spec)

    settled, deviations = dict(stated), []
    evidence = next(iter(stated.values())).evidence
    for release in chosen:
        ranges[release.name] = f"=={release.version}"
        for name in release.asserts:
            settled.setdefault(name, Requirement(name=name, evidence=evidence))
    wheels = {release.name for release in chosen if release.wheel}
    for name, old in settled.items():
        if name == "mmcv" or name not in ranges or (old.url and not old.spec):
            continue
        spec = ranges[name]
        if overlap(old.spec, spec):
            spec = spec if exact(spec) else both(old.spec, spec)
            settled[name] = replace(old, spec=spec, url="" if name in wheels else old.url)
        else:
            settled[name] = replace(old, spec=spec, url="")
            why = "the other OpenMMLab packages refuse to be imported beside that version"
            deviations.append(Deviation(name, old.spec, exact(spec) or spec, why))
    if "mmcv" in settled:
        old = settled.pop("mmcv")
        name, why = _mmcv_name(old, copies, ranges["mmcv"], chosen, project, kb)
        settled[name], ranges[name] = replace(old, name=name), ranges["mmcv"]
        if name != old.name and copies and name not in requirements:
            deviations.append(Deviation(old.name, old.name + old.spec, name, why))
    wider, fixes = _relaxed(ranges["mmcv"], limits.get("mmcv", ""), chosen, kb)
    return Family(others | settled, ranges, wider, fixes, tuple(deviations))


def _member(requirement: Requirement, kb: Knowledge) -> str:
    names = (m.name for m in kb.members.values() if requirement.name in (m.name, m.repo, m.module))
    return next(names, "")


def _versioned(requirement: Requirement, name: str, kb: Knowledge) -> Requirement:
    """Turn a tag of the makers' repo into a version, and their branch into a range."""
    requirement = requirement if name == "mmcv" else replace(requirement, name=name)
    official = git_urls.same_repo(requirement.url, f"open-mmlab/{kb.members[name].repo}")
    if not official or git_urls.names_commit(requirement.url):
        return requirement
    if version := git_urls.tagged_version(requirement.url):
        return replace(requirement, spec=f"=={version}")
    ref = git_urls.split(requirement.url).ref
    line = re.search(r"(\d)\.x$", ref)  # the branches `2.x` and `dev-3.x`
    return replace(requirement, url="", spec=f"=={line[1]}.*" if line else requirement.spec)


def _interface(mmcv: Requirement | None, limit: str, project: Project, kb: Knowledge) -> str:
    """Narrow `limit` to the releases of mmcv that have the modules which the code imports."""
    if mmcv and mmcv.name == "mmcv-full" and overlap(limit, _FIRST, mmcv.spec):
        limit = both(limit, _FIRST)
    for module, spec in kb.members["mmcv"].only_in.items():
        if _imports(project, module) and overlap(limit, spec, mmcv.spec if mmcv else ""):
            limit = both(limit, spec)
    return limit


def _imports(project: Project, module: str) -> bool:
    return any(
        is_within(use.name, module) and use.certainty != "guarded" for use in project.reach.uses
    )


def _mmcv_name(
    mmcv: Requirement,
    copies: list[Requirement],
    accepted: str,
    chosen: list[MemberRelease],
    project: Project,
    kb: Knowledge,
) -> tuple[str, str]:
    """Return the distribution of mmcv that serves, and the reason."""
    spec = both(accepted, mmcv.spec) if overlap(accepted, mmcv.spec) else accepted
    users = [f"{r.name} {r.version}" for r in chosen if _needs_ops(r, kb)]
    if _imports(project, "mmcv.ops"):
        users.append("the repo")
    runs = (run for package in kb.companions if package.name == "mmcv" for run in package.releases)
    second = min(run.date or datetime.date.max for run in runs if overlap(run.spec, _SECOND))
    early = project.date and project.date < second
    full = any(copy.name == "mmcv-full" for copy in copies)
    first = not overlap(spec, _SECOND) or ((early or full) and overlap(spec, _FIRST))
    if first and (users or full) and overlap(spec, ">=1"):
        return "mmcv-full", f"{''.join(users[:1])} imports mmcv.ops, which only mmcv-full holds"
    unasked = mmcv.name == "mmcv-lite" or (mmcv.found == "imported" and project.reach.uses)
    if unasked and not (first or users):
        return "mmcv-lite", "nothing imports mmcv.ops, so nothing needs compiling"
    return "mmcv", "from 2.0 that name holds the operators"


def _needs_ops(release: MemberRelease, kb: Knowledge) -> bool:
    ops = kb.members[release.name].ops
    return ops is not None and admits(ops, release.version)


def _widened(spec: str, kb: Knowledge) -> str:
    version = kb.members["mmcv"].harmless
    return ",".join(f"<={version}" if c == f"<{version}" else c for c in spec.split(","))


def _relaxed(
    accepted: str, own: str, chosen: list[MemberRelease], kb: Knowledge
) -> tuple[str, tuple[Fix, ...]]:
    """Return the range of mmcv with its harmless release, and the fixes that admit that."""
    version = kb.members["mmcv"].harmless
    wider = both(_widened(accepted, kb), own)
    if not version or admits(accepted, version) or not admits(wider, version):
        return "", ()
    return wider, tuple(
        Fix(
            file=f"{kb.members[release.name].module}/__init__.py",
            pattern=rf"(?i)(mmcv_max\w* = )'{re.escape(version)}'",
            replacement=rf"\1'{version}.1'",
            why=f"{release.name} {release.version} refuses mmcv {version}, which works with it",
        )
        for release in chosen
        if not admits(release.asserts.get("mmcv", ""), version)
    )


class _Search:
    """Releases that accept each other, with as few of the repo's pins relaxed as can be."""

    def __init__(
        self, stated: Mapping[str, Requirement], date: datetime.date | None, kb: Knowledge
    ) -> None:
        self.stated, self.date, self.kb = stated, date or datetime.date.max, kb
        self.releases: dict[str, list[MemberRelease]] = {}
        for release in kb.member_releases:
            self.releases.setdefault(release.name, []).append(release)
        for name, wanted in stated.items():
            known = any(admits(wanted.spec, r.version) for r in self.releases.get(name, ()))
            if not known or (wanted.url and not wanted.spec):  # it is taken as it is
                self.releases.pop(name, None)
        self.order = [name for name in kb.members if name in self.releases]

    def best(self, ranges: Specs) -> list[MemberRelease]:
        # The table lists a member before those that it needs, which are the first to move.
        pinned = [n for n in reversed(self.kb.members) if n in self.stated and self.stated[n].spec]
        for count in range(len(pinned) + 1):
            for relaxed in combinations(pinned, count):
                kept = {n: self.stated[n].spec for n in pinned if n not in relaxed}
                start = {n: both(ranges.get(n, ""), kept.get(n, "")) for n in (*ranges, *kept)}
                for found in self._solutions(0, start, frozenset(self.stated), set()):
                    return found
        return []

    def _solutions(
        self, place: int, ranges: Specs, wanted: frozenset[str], seen: set[object]
    ) -> Iterator[list[MemberRelease]]:
        key = place, wanted, tuple(sorted((n, s) for n, s in ranges.items()))
        if key in seen or not all(map(overlap, ranges.values())):
            return
        seen.add(key)
        if place == len(self.order):
            yield []
        elif (name := self.order[place]) not in wanted:
            yield from self._solutions(place + 1, ranges, wanted, seen)
        else:
            for release in self._candidates(name, ranges.get(name, "")):
                asserted = {
                    other: both(ranges.get(other, ""), _widened(spec, self.kb))
                    for other, spec in release.asserts.items()
                }
                further = {**ranges, **asserted}, wanted.union(asserted), seen
                for rest in self._solutions(place + 1, *further):
                    yield [release, *rest]

    def _candidates(self, name: str, spec: str) -> list[MemberRelease]:
        """Rank releases, the last of the repo's time first. For a relaxed pin, of the pin's."""
        pin = self.stated[name].spec if name in self.stated else ""
        last = max(r.date for r in self.releases[name] if admits(pin, r.version))
        day = min(self.date, last) if not exact(pin) else last

        def rank(release: MemberRelease) -> tuple[object, ...]:
            # A pre-release of the next major came out beside the releases that people used.
            early = parse(release.version).is_prerelease and "mmengine" in release.asserts
            return early, release.date > day, abs(release.date - day)

        newest_first = reversed(self.releases[name])
        return sorted((r for r in newest_first if admits(spec, r.version)), key=rank)
