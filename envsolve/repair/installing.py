"""`install` and `add`: the loop, in an environment that no other setup may touch meanwhile."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from envsolve.model import programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import unlinked, write_atomic
from envsolve.output import SavedFolder, added
from envsolve.repair.loop import Outcome, RepairLoop
from envsolve.repair.stored_plan import StoredPlan
from envsolve.setup import making, replacing, schedule
from envsolve.setup.environment import Environment, environment_of
from envsolve.setup.runner import Options


@contextlib.contextmanager
def _held(stored: StoredPlan, prefix: Path | None) -> Iterator[Environment]:
    schedule.job_limit({})  # a bad MAX_JOBS is bad input, and no failure to repair
    asked = environment_of(stored.folder, prefix)
    with programs.stopped_by_signals(), making.held(stored.folder, asked, stored.repo) as held:
        yield held


def install(
    stored: StoredPlan, prefix: Path | None, options: Options, *, retries: int, check_disk: bool
) -> Outcome:
    with _held(stored, prefix) as environment:
        if check_disk:
            making.check_room(stored.plan, environment, anew=options.recreate)
        return RepairLoop(stored, environment, options).run(retries)


def add(folder: Path, prefix: Path | None, requirements: Sequence[str], *, retries: int) -> Outcome:
    """Install more packages. If that fails, the plan and the environment stay as they were."""
    stored = StoredPlan(folder)
    with _held(stored, prefix) as environment:
        saved, last, worked = SavedFolder(folder), environment.report(), False
        try:
            write_atomic(unlinked(folder, added.FILE), added.with_more(folder, requirements))
            stored.refresh()
            if unfit := environment.unfit(stored.plan):
                hint = "For another toolchain, use `install --recreate`."
                raise EnvsolveError(f"the environment {unfit}", hint)
            if environment.finished:
                replacing.keep_twin(environment, environment.previous.real)
            outcome = RepairLoop(stored, environment, Options(adding=True)).run(retries)
            # They may be one of several things that an environment lacks.
            was_ready = last is not None and last.ready
            worked = outcome.ok or (bool(outcome.summary) and not was_ready)
            return outcome
        finally:
            if worked:
                replacing.drop_previous(environment, folder, stored.repo)
            else:
                saved.restore()
