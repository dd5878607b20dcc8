"""The release nearest to an installed one that passes a test, with few releases read."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from packaging.version import Version

from envsolve.index.releases import Release, last_by

_MOST_PROBES = 40


def nearest(
    releases: Sequence[Release],
    installed: Version,
    passes: Callable[[Release], bool],
    date: datetime.date | None,
) -> Release | None:
    """A name lives through one run of releases: find any of the run, then bisect to its end.

    The authors' own release, the last before `date`, is the likeliest to be in it.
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
                failing, steps = (failing, middle) if test(side, middle) else (middle, steps)
            return sides[side][steps]
    return None


def _probes(
    sides: Sequence[Sequence[Release]], authors: Release | None
) -> Iterator[tuple[int, int]]:
    """Each is a side, and the steps from the installed release. They double, then fill in."""
    yield from (
        (side, r.index(authors)) for side, r in enumerate(sides) if authors and authors in r
    )
    longest = max(map(len, sides))
    powers = [2**n for n in range(longest.bit_length() + 1)]
    doubling = [power - 1 for power in powers]
    filling = [steps for power in reversed(powers) for steps in range(0, longest, power)]
    for steps in (*doubling, *filling):
        yield from ((side, min(steps, len(r) - 1)) for side, r in enumerate(sides) if r)
