"""The date that packages are resolved as of, and the packages that it must not hold back."""

import datetime
from collections.abc import Mapping

from envsolve.packages.pins import Fitting
from envsolve.project import Requirement
from envsolve.specs import exact
from envsolve.steps.pins import series
from envsolve.values import Value

# A package later than this goes forward alone, rather than take every other one along.
PATIENCE = datetime.timedelta(days=365)
# The wheels of one release are uploaded over some days.
UPLOAD = datetime.timedelta(days=7)


class Dating(Value, frozen=True):
    as_of: datetime.date | None
    undated: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()


def date_packages(
    plain: list[Requirement],
    companions: Mapping[str, datetime.date],
    fitting: Fitting,
    as_of: datetime.date | None,
    earliest: datetime.date,
) -> Dating:
    if as_of is None:
        return Dating(None)
    # What a companion needs may be as young as the companion.
    demands = companions.values()
    base = max([as_of, earliest, *(date + UPLOAD for date in demands if date > as_of)])

    # When each package first had something to install here, and which release that was.
    firsts = {a.name: (s.date, s.first) for a in plain if (s := fitting.span(a.name))}
    dates = [date for date, _ in firsts.values() if date]
    moved = max([base, *(date + UPLOAD for date in dates if base < date <= base + PATIENCE)])

    undated = {need.name for need in plain if exact(need.spec) or need.name in fitting.whys}
    constraints = []
    for name, (date, first) in firsts.items():
        if date and date > moved:
            undated.add(name)
            if first and not (
                fitting.specs[name].replace(f">={first}", "") or name in fitting.limits
            ):
                constraints.append(name + series(first))
    return Dating(moved, tuple(sorted(undated)), tuple(constraints))
