"""What the start check found. steps/ writes it, on the environment's own Python."""

from pathlib import Path

import msgspec

from envsolve.model.values import Value


class Problem(Value, frozen=True, kw_only=True):
    kind: str
    fatal: bool = True
    excused: str = ""  # the user's flag that is the reason
    module: str = ""  # that is missing, or lacks `name`
    name: str = ""
    file: str = ""  # that imports or uses it: in the repo, or absolute
    line: int = 0
    importer: str = ""  # the distribution that holds `file`; empty for the repo
    owner: str = ""  # the distribution that holds `module`, or is in conflict
    requirement: str = ""  # that is not met
    detail: str = ""
    traceback: str = ""

    @property
    def user(self) -> str:
        return self.importer or f"{self.file}:{self.line}"


class _Report(Value, frozen=True):
    digest: str = ""
    problems: tuple[Problem, ...] = ()


def problems(prefix: Path, digest: str) -> list[Problem]:
    """Those that stop an entry come first. None, unless the plan with `digest` was checked."""
    try:
        report = msgspec.json.decode((prefix / "envsolve/report.json").read_bytes(), type=_Report)
    except (OSError, ValueError, msgspec.DecodeError):
        return []
    found = (p for p in report.problems if report.digest == digest and not p.excused)
    return sorted(found, key=lambda problem: not problem.fatal)
