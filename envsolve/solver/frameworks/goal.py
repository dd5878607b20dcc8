"""Which releases of JAX or TensorFlow a repo can use, and how near each is to its own."""

import datetime
from functools import cache, cached_property
from itertools import islice

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.frameworks import FrameworkBuild
from envsolve.model.project import Project, Requirement
from envsolve.model.request import Request
from envsolve.model.target import Target
from envsolve.model.versions import (
    admits,
    both,
    named_versions,
    overlap,
    parse,
    shown,
    without_labels,
)
from envsolve.solver.compat import preferred
from envsolve.solver.frameworks.interface import old_interfaces, restoring_needs, unrestorable
from envsolve.solver.packages.requirements import applies, matches, parse_line, to_line


class Goal:
    def __init__(
        self, name: str, project: Project, target: Target, request: Request, kb: Knowledge
    ) -> None:
        self.name, self.signs = name, kb.frameworks[name]
        self._project, self._target, self._request, self._kb = project, target, request, kb
        self.ranked, self.stated = cache(self._ranked), cache(self._stated)
        self._own_place = cache(self._place_of_own)
        self.builds = [build for build in kb.framework_builds if build.name == name]
        self._versions = sorted({parse(build.version) for build in self.builds})
        lines = (*request.added, *(r.requirement for r in request.repairs if not r.conda))
        self._demands = [need for need in map(parse_line, lines) if self.owns(need.name)]
        needs = (need for need in project.needs.requirements if not need.optional)
        self._listed = [n for n in (*needs, *project.needs.constraints) if self.owns(n.name)]

    def owns(self, package: str) -> bool:
        return matches(package, self.signs.packages)

    @cached_property
    def is_for_cpu(self) -> bool:
        """Whether the user asks for a build without CUDA, or the repo lists no other."""
        cpu = self.signs.cpu_packages
        if self._demands:
            return any(need.name in cpu or "cpu" in need.extras for need in self._demands)
        return bool(self._listed) and all(need.name in cpu for need in self._listed)

    def _stated(self, python: str) -> Requirement | None:
        """Return what says most about its version: a lock, then its own name, then its parts."""
        platform = self._target.platform
        locked = (
            Requirement(name=self.name, spec=s.spec, marker=s.marker, evidence=s.evidence)
            for s in self._project.needs.statements
            if s.name == self.name
        )
        listed = sorted(self._listed, key=lambda need: ("==" not in need.spec, len(need.name)))
        for need in (*locked, *listed):
            if need.spec and not need.url and applies(need.marker, platform, python):
                return replace(need, spec=without_labels(need.spec), extras=(), marker="")
        return None

    def departure(self, build: FrameworkBuild, python: str) -> int:
        """Return 1 for a newer release than stated; 2 for an older, which may lack what is used."""
        stated = self.stated(python)
        if self._request.prefer != "faithful" or not stated or admits(stated.spec, build.version):
            return 0
        least = min(map(parse, named_versions(stated.spec)), default=parse("0"))
        return 1 + (parse(build.version) < least)

    def distance(self, build: FrameworkBuild, python: str) -> tuple[int, ...]:
        """Count the releases from the repo's own. Older ones come after all the newer."""
        place = self._versions.index(parse(build.version))
        own = self._own_place(python)
        passed_over = self.signs.passed_over
        is_passed_over = place != own and bool(passed_over) and admits(passed_over, build.version)
        asked = {extra for need in self._listed for extra in need.extras}
        other_extra = build.extra not in asked and any(b.extra in asked for b in self.builds)
        lacks_names = not admits(self._of_signs, build.version)
        return lacks_names, is_passed_over, place < own, abs(place - own), other_extra

    def own_version(self, python: str) -> str:
        return str(self._versions[self._own_place(python)])

    def _place_of_own(self, python: str) -> int:
        """Return the place of the newest release that the authors allow and could have had."""
        stated, day = self.stated(python), self.day
        if self._request.prefer != "faithful":
            stated, day = None, self._request.as_of or datetime.date.max
        allowed = [b for b in self.builds if not stated or admits(stated.spec, b.version)]
        if stated and not allowed and stated.evidence.file.lower().endswith((".md", ".rst")):
            allowed = self.builds  # it must move anyway, and a README is often older than the code
        elif stated and not allowed:
            named = max(map(parse, named_versions(stated.spec)), default=parse("0"))
            return min(sum(version < named for version in self._versions), len(self._versions) - 1)
        written_for = [b for b in allowed if admits(self._unchanged, b.version)] or allowed
        timely = [parse(build.version) for build in written_for if build.date <= day]
        first = min(parse(build.version) for build in written_for)
        return self._versions.index(max(timely, default=first))

    @cached_property
    def day(self) -> datetime.date:
        """The repo's date; but code that caps a member of the family is no newer than that cap."""
        days = [self._project.date or datetime.date.max]
        for need in self._project.needs.requirements:
            known = need.spec and not need.optional and self._kb.release_dates.get(need.name)
            if known and need.name in (*self.signs.brought_by, *self.signs.family):
                later = (d for v, d in known.dates.items() if not overlap(need.spec, f">={v}"))
                days.append(min(later, default=datetime.date.max))
        return min(days)

    @cached_property
    def _unchanged(self) -> str:
        """The releases that have every name that the entries use."""
        project, kb = self._project, self._kb
        specs = [limit.spec for limit in preferred(project, kb) if limit.package == self.name]
        specs += (
            f"<{old.version}" for old in old_interfaces(project, kb) if old.package == self.name
        )
        return both(*specs, self._of_signs)

    @cached_property
    def _of_signs(self) -> str:
        """The releases that have the young and the short-lived names that the entries use."""
        used = [f".{use.name}." for use in self._project.reach.uses if use.certainty == "always"]
        signs = (sign for sign in self._kb.signs if sign.package == self.name)
        seen = (sign for sign in signs if any(f".{sign.text}." in name for name in used))
        return both(*(f">={sign.since}" if sign.since else f"<{sign.until}" for sign in seen))

    def restoring_needs(self, build: FrameworkBuild) -> list[str]:
        return list(restoring_needs(self._project, self.name, build.version, self._kb))

    @cached_property
    def _bounds(self) -> list[tuple[str, str]]:
        """Each spec that no build may leave, with why."""
        found = [(need.spec, f"{to_line(need)} is asked for") for need in self._demands]
        stated = self.stated("3.99") if self._request.strict else None
        if stated:
            why = f"{stated.evidence} asks for {to_line(stated)}, and --strict keeps to it"
            found.append((stated.spec, why))
        for gone, use in islice(unrestorable(self._project, self.name, self._kb), 1):
            why = f"{use.evidence} uses {use.name}, which only {self.name}<{gone.version} has"
            found.append((f"<{gone.version}", why))
        return [(spec, why) for spec, why in (*found, *self.ends) if spec]

    @cached_property
    def ends(self) -> list[tuple[str, str]]:
        """The specs of the imported add-ons that are no longer released, each with why."""
        return [
            (spec, f"{use.evidence} imports {name}, which works only with {self.name}{spec}")
            for name, use in self._project.reach.providers
            if (spec := self.signs.ended.get(name)) and use.certainty == "always"
        ]

    @cached_property
    def _allowed(self) -> list[FrameworkBuild]:
        specs = both(*(spec for spec, _ in self._bounds))
        extras = {extra for need in self._demands for extra in need.extras if "cuda" in extra}
        inside = (build for build in self.builds if admits(specs, build.version))
        return [build for build in inside if not extras or build.extra in extras]

    @cached_property
    def served(self) -> list[FrameworkBuild]:
        """The builds that are allowed, and that run on this machine's GPUs."""
        return [build for build in self._allowed if self.serves(build)]

    def serves(self, build: FrameworkBuild) -> bool:
        target = self._target
        return (
            target.platform in build.platforms
            and all(admits(build.gpus, str(gpu.sm)) for gpu in target.gpus)
            and not (target.glibc and parse(target.glibc) < parse(build.glibc))
        )

    def _ranked(self, python: str, *, on_gpu: bool) -> list[FrameworkBuild]:
        builds = (b for b in (self.served if on_gpu else self._allowed) if python in b.pythons)
        return sorted(builds, key=lambda b: (self.departure(b, python), self.distance(b, python)))

    def refusal(self) -> str:
        """Say why no build can be had, whatever the Python; nothing if one can."""
        if self._allowed if self.is_for_cpu else self.served:
            return ""
        whys = [why for _, why in self._bounds]
        if not self._allowed:
            asked = [f"{to_line(need)} is asked for" for need in self._demands if need.extras]
            first, last = self._versions[0], self._versions[-1]
            facts = " and ".join(dict.fromkeys((*asked, *whys)))
            lacks = "has that extra" if asked else "is such"
            return f"{facts}, and no CUDA build of {self.name} from {first} to {last} {lacks}"
        which = f"no {'such ' if whys else ''}build of {self.name}"
        return "; ".join((*whys, f"{which} {self.shortfall(self._allowed)}"))

    def shortfall(self, builds: list[FrameworkBuild]) -> str:
        """Return what none of the builds does, to follow "no build"."""
        target = self._target
        here = [build for build in builds if target.platform in build.platforms]
        if not here:
            return f"uses a GPU on {target.platform}"
        for gpu in target.gpus:
            if not any(admits(build.gpus, str(gpu.sm)) for build in here):
                name = gpu.name if gpu.name == f"sm_{gpu.sm}" else f"{gpu.name} (sm_{gpu.sm})"
                return f"runs on {name}"
        return f"serves these GPUs with glibc {shown(target.glibc)}"
