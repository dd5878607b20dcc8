"""The packages that the repo's date must not hold back. All others stay at that date."""

import datetime
from collections.abc import Iterable, Mapping

from envsolve.solver.packages.pins import Fitting

# The wheels of one release are uploaded over some days.
UPLOAD = datetime.timedelta(days=7)
# Most compiled packages have a wheel by this long after a Python's release.
CATCH_UP = datetime.timedelta(days=365)


def later_dates(
    as_of: datetime.date | None,
    compiled: Iterable[str],
    brought: Mapping[str, datetime.date],
    fitting: Fitting,
) -> tuple[tuple[str, datetime.date], ...]:
    """Return the date where the resolver starts for each. It pulls them back as far as it can.

    `brought` are the requirements of companions, which may be as young as those are.
    """
    python = fitting.kb.pythons.get(fitting.setting.python)
    dates = {name: date for name, date in brought.items() if fitting.specs.get(name)}
    for name in compiled:
        span = fitting.span(name)
        if date := (span and span.date) or (python and python.date + CATCH_UP):
            dates[name] = max(date, dates.get(name, date))
    return tuple(sorted((n, date + UPLOAD) for n, date in dates.items() if as_of and date > as_of))
