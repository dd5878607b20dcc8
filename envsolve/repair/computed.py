"""The changes that add what a setup.py computes, once there is an environment to ask it in."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Change, Failure
from envsolve.model.request import Repair
from envsolve.model.requirements import FAMILY, name_of, spec_of
from envsolve.model.versions import rules_out
from envsolve.repair.attempts import Attempt
from envsolve.setup import backend, entering
from envsolve.setup.consistency import Installed


def proposal(attempt: Attempt, out: Path, packages: tuple[str, ...]) -> dict[Change, Failure]:
    """Return a change for each requirement of those packages that the environment does not meet."""
    changes: dict[Change, Failure] = {}
    if not packages or attempt.stage in ("lock", "environment", "packages"):
        return changes
    setup = entering.enter(
        attempt.plan, out.resolve(), attempt.environment, {"ENVSOLVE_SETUP": "1"}
    )
    for folder in packages:
        file = posixpath.normpath(f"{folder}/setup.py")
        events.step(f"Asking {file} for its requirements")
        try:
            lines = backend.requirements_of(setup, folder)
        except EnvsolveError as error:
            events.warn(f"{file} did not tell its requirements, so some may be missing: {error}")
            continue
        skipped = set(map(name_of, attempt.plan.request.skip))
        for line in unmet(lines, attempt.installed()):
            if name_of(line) not in skipped:
                failure = Failure(stage="packages", kind="computed", detail=f"{line} is missing")
                changes[Repair(line, f"{file} requires it")] = failure
    return changes


def unmet(lines: list[str], installed: Installed) -> Iterator[str]:
    """Yield those that hold here, without their markers. The GPU has decided torch's versions."""
    for line in lines:
        for plain in installed.applying([line]):
            name, asked = name_of(plain), Requirement(line)
            have = installed.distributions.get(name)
            if not have:
                asked.marker = None
                yield name if name in FAMILY else str(asked)
            elif name not in FAMILY and rules_out(spec_of(plain), have.version):
                yield plain
