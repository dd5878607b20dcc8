"""From the log of a failed install, build or start to its root cause and a fix."""

from pathlib import Path
from typing import BinaryIO

from envsolve.kb import Knowledge
from envsolve.model.errors import InputError
from envsolve.model.plan import Gpu
from envsolve.model.project import Project
from envsolve.model.values import Value
from envsolve.repair.diagnosis import advice, reading
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.findings import Finding


class LogLine(Value, frozen=True):
    line: int
    text: str


class Diagnosis(Value, frozen=True):
    findings: tuple[Finding, ...]  # root cause first
    versions: dict[str, str]  # those that the log names
    first_error: LogLine | None  # where to look when no cause is known


def diagnose(
    log: Path | BinaryIO, project: Project | None = None, gpus: tuple[Gpu, ...] = ()
) -> Diagnosis:
    """Read a log once, in bounded memory. A project and GPUs make the fixes fit them too."""
    if isinstance(log, Path):
        try:
            stream = log.open("rb")
        except OSError as error:
            raise InputError(
                f"the log {log} cannot be read: {error.strerror}",
                "Name a file that holds the build's output, or pipe that to `envsolve diagnose -`.",
            ) from error
        with stream:
            return diagnose(stream, project, gpus)
    facts, kb = reading.read(log, load_signatures()), Knowledge().checked()
    findings = [advice.finding(*cause, facts, project, gpus, kb) for cause in facts.causes]
    first_error = LogLine(facts.fault.line, facts.fault.text) if facts.fault else None
    return Diagnosis(tuple(findings), facts.versions, first_error)
