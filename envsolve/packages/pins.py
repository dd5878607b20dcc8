"""Fitting plain requirements to a toolchain: old pins are relaxed, and known limits apply."""

import datetime
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.companions import Span
from envsolve.kb.schema.packages import Limit
from envsolve.packages.companions import Setting
from envsolve.packages.requirements import merge
from envsolve.plan import Deviation
from envsolve.project import Requirement
from envsolve.specs import both, overlap
from envsolve.steps.pins import series
from envsolve.values import Platform
from envsolve.versions import minor


def compiled(kb: Knowledge, platform: Platform, python: str) -> list[str]:
    """The packages that are too hard to build, and have wheels for this Python."""
    return [
        n for (n, on), known in kb.wheels.items() if on == platform and known.pythons.get(python)
    ]


class Fitting:
    """The spec of each package, as it narrows and is relaxed."""

    def __init__(self, stated: Iterable[Requirement], setting: Setting, kb: Knowledge) -> None:
        self.setting = setting
        self.kb = kb
        self.stated = merge(stated)
        self.specs = {name: need.spec for name, need in self.stated.items()}
        self.limits: dict[str, str] = {}
        self.lines: dict[str, bool] = {}  # each limit as a constraint, and whether it is firm
        self.whys: dict[str, str] = {}

    def span(self, name: str) -> Span | None:
        wheels = self.kb.wheels.get((name, self.setting.platform))
        return wheels.lookup(self.setting.python) if wheels else None

    def wheelless(self) -> list[str]:
        """The packages that have no wheel at all for this Python."""
        known = (self.kb.wheels.get((name, self.setting.platform)) for name in self.stated)
        return [w.name for w in known if w and w.lookup(self.setting.python) is None]

    @cached_property
    def relaxed(self) -> int:
        # A package that cannot be had at all is worse than any number of relaxed pins.
        return len(self.deviations()) + len(self.wheelless()) * (len(self.stated) + 1)

    def fit(
        self, pins: Mapping[str, str], date: datetime.date | None, companions: Mapping[str, str]
    ) -> None:
        """`pins` are torch's limits. The specs of `companions` only set off other limits."""
        self.specs = {**companions, **self.specs}
        for name in self.stated:
            self._find_wheel(name)
        for name, spec in pins.items():
            why = f"torch {self.setting.torch} needs {name}{spec}"
            self.limit(name, spec, why, firm=True)
        # Firm limits go first, as they change the specs that the others look at.
        for rule in sorted(self.kb.limits, key=lambda rule: not rule.firm):
            if self._applies(rule, date):
                self.limit(rule.package, rule.spec, rule.why, firm=rule.firm)

    def limit(self, name: str, spec: str, why: str, *, firm: bool) -> None:
        """Add a limit, unless an earlier one or the lack of a wheel rules it out."""
        span = self.span(name)
        limits = both(self.limits.get(name, ""), spec)
        if not overlap(limits, span.spec if span else ""):
            return
        if not overlap(self.specs.get(name, ""), limits, span.spec if span else ""):
            if not firm:
                return
            self.specs[name] = limits
            self.whys[name] = why
        elif name in self.whys and self.specs[name] == self.limits.get(name):
            self.specs[name] = limits
        self.limits[name] = limits
        self.lines.setdefault(name + spec, firm)

    def requirement(self, name: str) -> Requirement:
        return replace(self.stated[name], spec=self.specs[name])

    def deviations(self) -> list[Deviation]:
        return [
            Deviation(name, self.stated[name].spec, self.specs[name], why)
            for name, why in self.whys.items()
            if name in self.stated and self.stated[name].spec
        ]

    def _find_wheel(self, name: str) -> None:
        span = self.span(name)
        spec = self.specs[name]
        if not (span and span.first) or self.stated[name].url or overlap(spec, span.spec):
            return
        too_old = overlap(spec, f"<{span.first}") or not span.last
        self.specs[name] = series(span.first if too_old else minor(span.last))
        self.whys[name] = f"{name}{spec} has no wheel for Python {self.setting.python}"

    def _applies(self, rule: Limit, date: datetime.date | None) -> bool:
        if rule.before and not (date and date < rule.before):
            return False
        if rule.beside:
            if not any(self._held(name, *bounds) for name, bounds in rule.beside.items()):
                return False
        elif rule.package not in self.stated and not rule.always:
            return False
        return self.setting.fits(rule.when)

    def _held(self, name: str, since: str, below: str) -> bool:
        """Whether the newest release of `name` that may be installed lies in the range."""
        if name not in self.specs:
            return False
        spec = both(self.specs[name], self.limits.get(name, ""))
        return overlap(spec, since and f">={since}") and not (below and overlap(spec, f">={below}"))
