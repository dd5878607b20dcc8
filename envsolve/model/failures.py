"""Why an attempt fell short, and what may be changed before the next one."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from envsolve.model.errors import EnvsolveError
from envsolve.model.outages import Outage
from envsolve.model.request import Repair
from envsolve.model.values import Value

# In the order in which an attempt goes through them.
Stage = Literal["lock", "environment", "packages", "sources", "build", "import", "trial"]


class Failure(Value, frozen=True, kw_only=True):
    """One item of a report's `problems`, or the reason why setup stopped before its checks."""

    stage: Stage = "import"
    kind: str
    detail: str
    fatal: bool = True
    excused: str = ""  # the user's flag that caused it
    entry: str = ""
    module: str = ""
    name: str = ""  # in `module`; for a build, the part that failed; else the step that stopped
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
    """A stage cannot go on."""

    def __init__(self, message: str, failures: tuple[Failure, ...], hint: str = "") -> None:
        super().__init__(message, hint)
        self.failures = failures


def stopped(name: Stage, step: str, message: str) -> StageError:
    """Return the error for a step whose source may be to blame."""
    failure = Failure(stage=name, kind="stopped", name=step, detail=message.partition("\n")[0])
    hint = "Run setup again to go on. `envsolve install` plans around a source that fails."
    return StageError(message, (failure,), hint)


@contextlib.contextmanager
def stage(name: Stage, step: str = "") -> Iterator[None]:
    """Raise any error of the block as a StageError of that stage, and of that step in it."""
    try:
        yield
    except StageError:
        raise
    except (EnvsolveError, OSError) as error:
        detail = str(error).partition("\n")[0]
        failure = Failure(stage=name, kind="stopped", name=step, detail=detail)
        hint = error.hint if isinstance(error, EnvsolveError) else ""
        raise StageError(str(error), (failure,), hint) from error


class ToolchainLimit(Value, frozen=True):
    specs: tuple[tuple[str, str], ...]  # each a part, as `Request` names it, and its spec
    why: str


class NewerCommit(Value, frozen=True):
    """A git dependency is read again, at a later commit than the one that did not build."""

    name: str
    unbuilt: str
    why: str


class BuildVariable(Value, frozen=True):
    """A fact of one machine, so the environment keeps it and the plan does not."""

    name: str
    value: str
    why: str


class Extra(Value, frozen=True):
    """A package or build that the plan left out is added, as by `--extra`."""

    name: str
    why: str


# repair/changes.py applies each kind, and checks that it took effect.
Change = Repair | ToolchainLimit | NewerCommit | BuildVariable | Extra | Outage
