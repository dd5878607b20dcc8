"""The release nearest to an installed one that passes a test, with few releases read."""

import datetime
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from packaging.requirements import Requirement
from packaging.version import Version

from envsolve.index.archives import UNREADABLE
from envsolve.index.listings import Release
from envsolve.index.releases import last_by
from envsolve.locking.relax import is_part_of
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of, spec_of, violates
from envsolve.model.versions import admits, exact
from envsolve.repair.repairers.case import Case
from envsolve.repair.repairers.code import Code

_MOST_PROBES = 40
_MOST_SECONDS = 300


def authors_date(plan: Plan) -> datetime.date | None:
    return plan.request.as_of or plan.repo_date or plan.recipe.packages.as_of


def nearest_release(
    name: str, spec: str, test: Callable[[Code], bool], case: Case
) -> Release | None:
    """Return the nearest release inside `spec` whose code passes, if it can be installed."""

    def passes(release: Release) -> bool:
        if case.seconds_searched > _MOST_SECONDS:
            raise EnvsolveError(f"the search of releases was ended after {_MOST_SECONDS} s")
        began = time.monotonic()
        try:
            return test(Code(case.releases.files(release)))
        except UNREADABLE:
            return False
        finally:
            case.seconds_searched += time.monotonic() - began

    found = nearest(case.allowed(name, spec), case.version(name), passes, authors_date(case.plan))
    return found if found and _is_installable(name, found, case) else None


def _is_installable(name: str, release: Release, case: Case) -> bool:
    """Tell whether it takes this torch, and the index has what it requires. PyPI lost jaxlibs."""
    requires = [line for line in Code(case.releases.files(release)).requires() if "@" not in line]
    versions = {other: found.version for other, found in case.distributions.items()}
    extras = {""}
    for line in case.plan.recipe.packages.requirements:
        if name_of(line) == name:
            extras |= Requirement(line).extras
    for line in {line for extra in extras for line in case.installed.applying(requires, extra)}:
        other, spec = name_of(line), spec_of(line)
        if other in versions and not violates(line, versions):
            continue
        if other in versions and other in FAMILY:
            return False
        if exact(spec) and not (is_part_of(other, name) or case.plan.request.strict):
            spec = f">={exact(spec)}"  # setup passes over such a pin
        if not any(admits(spec, str(found.version)) for found in case.releases.of(other)):
            return False
    return True


def nearest(
    releases: Sequence[Release],
    installed: Version,
    passes: Callable[[Release], bool],
    date: datetime.date | None,
) -> Release | None:
    """Return the passing release that is nearest to the installed one.

    A name lives through one run of releases, so find any of the run, then bisect to its end. The
    authors' own release, the last before `date`, is the likeliest to be in it.
    """
    older = [r for r in reversed(releases) if r.version < installed]
    newer = [r for r in releases if r.version > installed]
    sides, authors = (older, newer), last_by(releases, date)
    test = cache(lambda side, steps: passes(sides[side][steps]))
    for side, steps in islice(dict.fromkeys(_probes(sides, authors)), _MOST_PROBES):
        if test(side, steps):
            failing = -1
            while steps - failing > 1:
                middle = (steps + failing) // 2
                if test(side, middle):
                    steps = middle
                else:
                    failing = middle
            return sides[side][steps]
    return None


def _probes(
    sides: Sequence[Sequence[Release]], authors: Release | None
) -> Iterator[tuple[int, int]]:
    """Yield a side, and the steps from the installed release. These double, then fill in."""
    for side, releases in enumerate(sides):
        if authors and authors in releases:
            yield side, releases.index(authors)
    longest = max(map(len, sides))
    powers = [2**n for n in range(longest.bit_length() + 1)]
    distances = [power - 1 for power in powers]
    for power in reversed(powers):
        distances += range(0, longest, power)
    for steps in distances:
        for side, releases in enumerate(sides):
            if releases:
                yield side, min(steps, len(releases) - 1)
