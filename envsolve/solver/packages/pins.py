"""Fitting plain requirements to a toolchain: old pins are relaxed, and known limits apply."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import KnownLimit, WheelSpan
from envsolve.model.plan.packages import Deviation, Limit
from envsolve.model.project import Reach, Requirement
from envsolve.model.versions import (
    anchor,
    both,
    bounds,
    loosened,
    minor,
    overlap,
    parse,
    series,
    simplified,
)
from envsolve.solver.packages.requirements import merge
from envsolve.solver.packages.setting import Setting

_UPLOAD = datetime.timedelta(days=7)  # the wheels of one release are uploaded over some days
_CATCH_UP = datetime.timedelta(days=365)  # by then, most packages have a wheel for a new Python


class Fitting:
    """The spec of each package, as it narrows and is relaxed."""

    def __init__(
        self, stated: Iterable[Requirement], setting: Setting, kb: Knowledge, reach: Reach
    ) -> None:
        self.setting, self.kb, self._reach = setting, kb, reach
        self.stated = merge(stated)
        self.specs = {name: need.spec for name, need in self.stated.items()}
        self.limits: dict[str, str] = {}
        self.lines: dict[str, bool] = {}  # each limit as a constraint, and whether it is firm
        self.whys: dict[str, str] = {}

    def span(self, name: str) -> WheelSpan | None:
        wheels = self.kb.wheels.get((name, self.setting.platform))
        return wheels.lookup(self.setting.python) if wheels else None

    def wheelless(self) -> list[str]:
        """Return the packages that have no wheel at all for this Python."""
        known = (self.kb.wheels.get((name, self.setting.platform)) for name in self.stated)
        return [w.name for w in known if w and w.lookup(self.setting.python) is None]

    @cached_property
    def relaxed(self) -> int:
        # A package that cannot be had at all is worse than any number of relaxed pins.
        return len(self.deviations()) + len(self.wheelless()) * (len(self.stated) + 1)

    def fit(
        self, pins: Mapping[str, str], date: datetime.date | None, companions: Mapping[str, str]
    ) -> None:
        """Apply torch's `pins` and the known limits. `companions` only set off other limits."""
        self.specs = {**companions, **self.specs}
        for name, need in self.stated.items():
            if not need.url:
                self._relax(
                    name, f"{name}{need.spec} has no wheel for Python {self.setting.python}"
                )
        for name, spec in pins.items():
            why = f"torch {self.setting.torch} needs {name}{spec}"
            self.limit(name, spec, why, firm=True)
        # Firm limits go first, as they change the specs that the others look at.
        for rule in sorted(self.kb.limits, key=lambda rule: not rule.firm):
            if self._applies(rule, date):
                self.limit(rule.package, rule.spec, rule.why, firm=rule.firm)

    def limit(self, name: str, spec: str, why: str, *, firm: bool) -> None:
        """Add a limit, unless an earlier one or the lack of a wheel rules it out."""
        if overlap(self._allowed(name), spec, "" if firm else self.specs.get(name, "")):
            self.limits[name] = both(self.limits.get(name, ""), spec)
            self.lines.setdefault(name + spec, firm)
            self._relax(name, why)

    def unsettled(self, date: datetime.date | None) -> Iterator[Limit]:
        """Yield the limits that only the resolved set can call for, and that nothing rules out."""
        for rule in self.kb.limits:
            name, spec = rule.package, rule.spec
            if name + spec in self.lines or not self._is_timely(rule, date):
                continue
            if overlap(self._allowed(name), self.specs.get(name, ""), spec):
                beside = (n + half_open(*ends) for n, ends in rule.beside.items())
                yield Limit(name + spec, tuple(beside))

    def later_dates(
        self,
        as_of: datetime.date | None,
        compiled: Iterable[str],
        brought: Mapping[str, datetime.date],
    ) -> tuple[tuple[str, datetime.date], ...]:
        """Return the packages that `as_of` must not hold back, each with a date to start from.

        `brought` are the requirements of companions, which may be as young as those are.
        """
        python = self.kb.pythons.get(self.setting.python)
        dates = {name: date for name, date in brought.items() if self.specs.get(name)}
        for name in compiled:
            span = self.span(name)
            if date := (span and span.date) or (python and python.date + _CATCH_UP):
                dates[name] = max(date, dates.get(name, date))
        return tuple(
            sorted((n, day + _UPLOAD) for n, day in dates.items() if as_of and day > as_of)
        )

    def specified(self) -> set[str]:
        return {name for name, need in self.stated.items() if need.spec or need.url}

    def requirement(self, name: str) -> Requirement:
        return replace(self.stated[name], spec=simplified(self.specs[name]))

    def deviations(self) -> list[Deviation]:
        return [
            Deviation(name, self.stated[name].spec, self.specs[name], why)
            for name, why in self.whys.items()
            if name in self.stated and self.stated[name].spec
        ]

    def _allowed(self, name: str) -> str:
        span = self.span(name)
        return both(self.limits.get(name, ""), span.spec if span else "")

    def _relax(self, name: str, why: str) -> None:
        """Move a spec to the nearest minor release that is allowed: a later one, if any will do."""
        allowed = self._allowed(name)
        if overlap(self.specs.get(name, ""), allowed):
            return
        stated = self.stated[name].spec if name in self.stated else self.specs[name]
        lowest = max((anchor(stated), *bounds(allowed, ">=", "==")), key=parse)
        span, limits = self.span(name), self.limits.get(name, "")
        last = series(minor(span.last)) if span and span.last else allowed
        choices = (series(lowest), loosened(stated), last, limits)
        self.specs[name] = next((c for c in choices if c and overlap(c, allowed)), allowed)
        self.whys[name] = why

    def _is_timely(self, rule: KnownLimit, date: datetime.date | None) -> bool:
        old_enough = not rule.before or bool(date and date < rule.before)
        used = not rule.uses or self._reach.uses_module(rule.uses)
        return old_enough and used and self.setting.fits(rule.when)

    def _applies(self, rule: KnownLimit, date: datetime.date | None) -> bool:
        if rule.beside:
            present = any(self._held(name, *ends) for name, ends in rule.beside.items())
        else:
            present = rule.always or rule.package in self.stated
        return present and self._is_timely(rule, date)

    def _held(self, name: str, since: str, below: str) -> bool:
        """Tell whether the newest release of `name` that may be installed lies in the range."""
        if name not in self.specs:
            return False
        spec = both(self.specs[name], self.limits.get(name, ""))
        if since and not below and overlap(spec, f"<{since}"):
            return False  # the date may well hold it below the range, as the resolved set will show
        return overlap(spec, half_open(since, "")) and not (below and overlap(spec, f">={below}"))


def half_open(since: str, below: str) -> str:
    return both(since and f">={since}", below and f"<{below}")
