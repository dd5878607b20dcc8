"""The verdict on an environment. Encoded as JSON, a `Report` is what `verify` prints."""

from envsolve.model.failures import Failure
from envsolve.model.plan.packages import Deviation
from envsolve.model.trials import Trial
from envsolve.model.values import Value


class Check(Value, frozen=True):
    name: str
    ok: bool
    detail: str

    def __str__(self) -> str:
        return f"{'ok  ' if self.ok else 'FAIL'} {self.name}: {self.detail}"


class StartCheck(Value, frozen=True):
    entry: str
    ok: bool
    detail: str

    def __str__(self) -> str:
        return str(Check(self.entry, self.ok, self.detail))


class Report(Value, frozen=True, kw_only=True):
    ok: bool = False  # nothing failed
    ready: bool = False  # and nothing that the entries need was left out
    summary: str = ""
    digest: str = ""  # of the plan
    folder: str = ""  # the written folder, as several may share an environment
    checks: tuple[Check, ...] = ()
    starts: tuple[StartCheck, ...] = ()
    trials: tuple[Trial, ...] = ()
    problems: tuple[Failure, ...] = ()
    relaxed: tuple[Deviation, ...] = ()
    not_installed: tuple[str, ...] = ()
