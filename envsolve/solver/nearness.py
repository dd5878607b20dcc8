"""How near a torch release is to the one that a repo was written for."""

import bisect
import datetime
from functools import cache, cached_property

from envsolve.model.project import Statement
from envsolve.model.versions import minor, named_versions, parse
from envsolve.solver.rules import torch_kernels
from envsolve.solver.space import Candidate, Problem

# In minors: how much further a torch that must move anyway goes, to reach a proven toolchain.
_ONE_FURTHER, _ANY_DISTANCE = 1.5, 100


@cache
def steps(version: str) -> int:
    """Place a minor version on a number line, on which a major is a long step."""
    return parse(version).major * 100 + parse(version).minor


@cache
def _least_steps(spec: str) -> int:
    return min(map(steps, named_versions(spec)), default=0)


class TorchGoal:
    def __init__(self, problem: Problem) -> None:
        self.p = problem
        self.faithful = problem.request.prefer == "faithful"
        self._distances: dict[tuple[str, Statement | None], tuple[int, bool]] = {}

    def departure(self, c: Candidate) -> int:
        """Return 1 for a newer torch than stated; 2 for an older, which may lack what is used."""
        stated = self.p.stated("torch", c.python.version)
        if not (self.faithful and stated and c.build.version) or stated.admits(c.build.version):
            return 0
        return 1 + (steps(c.build.version) < _least_steps(stated.spec))

    def age(self, c: Candidate) -> int:
        """Count the releases that came after the candidate's."""
        if not c.build.version:
            return 0
        return len(self.releases) - 1 - self.releases.index(c.build.version)

    @cached_property
    def releases(self) -> list[str]:
        return sorted(self.p.kb.torches, key=parse)

    @cached_property
    def _minors(self) -> dict[str, datetime.date]:
        """Each torch minor and the day it came out, oldest first."""
        found: dict[str, datetime.date] = {}
        for version in self.releases:
            found.setdefault(minor(version), self.p.kb.torches[version].date)
        return found

    def distance(self, c: Candidate) -> float:
        """Count the minors from the stated torch; within the statement, from the repo's date.

        Where torch has to leave that minor, a proven toolchain counts as nearer than the rest.
        """
        if not (self.faithful and c.build.version):
            return 0
        version, statements = c.build.version, self.p.statements("torch", c.python.version)
        key = version, next(iter(statements), None)
        if key not in self._distances:
            self._distances[key] = self._measure(version, statements)
        distance, must_move = self._distances[key]
        if not must_move or (c.build.origin == "pypi" and self.p.proven(c)):
            return distance
        return distance + (_ANY_DISTANCE if distance and c.toolkit else _ONE_FURTHER)

    def _measure(self, version: str, statements: list[Statement]) -> tuple[int, bool]:
        """Return the distance, and whether that release is another than the repo's own."""
        line = list(map(steps, self._minors))
        place = line.index(steps(version))
        if statements and not statements[0].admits(version):
            named = (bisect.bisect_left(line, steps(v)) for v in named_versions(statements[0].spec))
            return min((abs(place - other) for other in named), default=0), True
        # Inside a bound, a release that the authors say they ran beats one guessed from the date.
        allowed = [v for v in self.releases if not statements or statements[0].admits(v)]
        if tested := self.tested(statements):
            ran = next(filter(tested.admits, allowed))
            return abs(place - line.index(steps(ran))), minor(version) != minor(ran)
        if self.p.date is None:  # its packages are the newest, and so is its torch
            return line.index(steps(allowed[-1])) - place, False
        of_date = bisect.bisect_right(list(self._minors.values()), self.p.date) - 1
        nearest = min((line.index(steps(v)) for v in allowed), key=lambda n: abs(n - of_date))
        # A guess from the date is not worth a wheel from another index than PyPI.
        return abs(place - nearest), place != nearest or version not in self._on_pypi

    @cached_property
    def usual_cuda(self) -> str:
        """The CUDA that was common at the repo's date: that of PyPI's torch."""
        day = self.p.date if self.faithful else None
        builds = [
            b for b in self.p.kb.torch_builds if (b.origin, b.platform) == ("pypi", "linux-64")
        ]
        timely = [b for b in builds if not day or self.p.kb.torches[b.version].date <= day]
        return max((b.cuda for b in timely), key=parse, default="0.0")

    def tested(self, statements: list[Statement]) -> Statement | None:
        """Return the statement of the one minor that the authors pin or say they tested."""
        for pin in (statement for statement in statements if statement.spec.startswith("==")):
            ran = {minor(v) for v in self.releases if pin.admits(v) and statements[0].admits(v)}
            if len(ran) == 1:
                return pin
        return None

    @cached_property
    def _on_pypi(self) -> set[str]:
        """The releases whose wheel there serves the GPUs."""
        builds = (b for b in self.p.builds if b.origin == "pypi")
        return {
            b.version for b in builds if not torch_kernels(self.p, Candidate(b, self.p.pythons[0]))
        }
