"""Why an attempt fell short, in one shape for every stage."""

from typing import Literal

from envsolve.model.errors import EnvsolveError
from envsolve.model.values import Value

Stage = Literal["lock", "environment", "packages", "sources", "build", "import"]


class Failure(Value, frozen=True, kw_only=True):
    """One item of a report's `problems`, or the reason why setup stopped before its checks."""

    stage: Stage = "import"
    kind: str
    detail: str
    fatal: bool = True
    excused: str = ""  # the user's flag that caused it
    entry: str = ""
    module: str = ""
    name: str = ""  # in `module`; for a build, the part that failed
    file: str = ""
    line: int = 0
    importer: str = ""  # the distribution that holds `file`
    owner: str = ""  # the distribution that holds `module`, or that is at fault
    version: str = ""  # of `owner`
    requirement: str = ""
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.detail} ({self.file}:{self.line})" if self.file else self.detail


class StageError(EnvsolveError):
    """A stage cannot go on, and knows which of its parts failed."""

    def __init__(self, message: str, failures: tuple[Failure, ...] = ()) -> None:
        super().__init__(message)
        self.failures = failures
