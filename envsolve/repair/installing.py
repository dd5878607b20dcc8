"""`install`, `add` and `remove`: the loop, in an environment that no other setup may touch."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve import output
from envsolve.model import programs, specs
from envsolve.model.errors import EnvsolveError, InputError
from envsolve.model.files import unlinked, write_atomic
from envsolve.model.private import redacted
from envsolve.model.request import Request
from envsolve.model.requirements import name_of, violates
from envsolve.output import SavedFolder, added
from envsolve.planning import additions
from envsolve.repair.loop import Outcome, RepairLoop
from envsolve.repair.stored_plan import StoredPlan
from envsolve.setup import asked, making, replacing, schedule
from envsolve.setup.consistency import Installed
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


def change(
    folder: Path, prefix: Path | None, new: Sequence[str], gone: Sequence[str], *, retries: int
) -> Outcome:
    """Add lines to added.txt and take names out, and set that up.

    If that fails, the plan and the environment stay as they were.
    """
    stored = StoredPlan(folder)
    lines = [line.removeprefix(added.EDITABLE) for line in new]
    with _held(stored, prefix) as environment:
        saved, last, worked = SavedFolder(folder), environment.report(), False
        try:
            write_atomic(unlinked(folder, added.FILE), added.changed(folder, new, gone))
            stored.refresh(_without(stored.plan.request, [*map(name_of, lines), *gone]))
            additions.check_met(stored.plan, lines)
            if unfit := environment.unfit(stored.plan):
                hint = "For another toolchain, use `install --recreate --with`."
                raise EnvsolveError(f"the environment {unfit}", hint)
            if environment.finished:
                replacing.keep_twin(environment, environment.previous.real)
            outcome = RepairLoop(stored, environment, Options(adding=True)).run(retries)
            # They may be one of several things that an environment lacks.
            was_ready = last is not None and last.ready
            imports = all(s.ok for s in outcome.starts if s.entry.startswith(asked.LABEL))
            if outcome.ok or (outcome.summary and imports and (gone or not was_ready)):
                _check_installed(stored, environment, lines)
                worked = True
            return outcome
        finally:
            if worked:
                replacing.drop_previous(environment, folder, stored.repo)
            else:
                saved.restore()


def _without(request: Request, names: Sequence[str]) -> Request:
    """What the user says of a package takes the place of an earlier repair or --with for it."""
    repairs = (r for r in request.repairs if r.conda or name_of(r.requirement) not in names)
    stay = (x for x in request.with_ if x in request.other_repos or name_of(x) not in names)
    readings = (reading for reading in request.readings if reading.name not in names)
    return replace(request, repairs=tuple(repairs), with_=tuple(stay), readings=tuple(readings))


def _check_installed(stored: StoredPlan, environment: Environment, lines: Sequence[str]) -> None:
    sites = environment_of(stored.folder, environment.prefix).sites
    present = Installed(stored.plan, sites, environment.state)
    versions = {name: found.version for name, found in present.distributions.items()}
    for line in present.applying(lines):
        if violates(line, versions):
            found = versions[name_of(line)]
            raise EnvsolveError(
                f"{line} does not fit the other packages, which leave it at {found}",
                "Nothing was changed. Ask for it with no version.",
            )


def names_to_remove(folder: Path, typed: Sequence[str]) -> list[str]:
    """Return the packages that `remove` means, by their names or by what they were added as."""
    lines = {name_of(line): line for line in output.read_plan(folder).request.added}
    lines |= added.read(folder, Path(output.read_plan(folder).repo))
    places = {line.partition(" @ ")[2]: name for name, line in lines.items()}
    names = []
    for text in typed:
        url = text if specs.is_url(text) else Path(text).expanduser().resolve().as_uri()
        names.append(places.get(url) or places.get(f"git+{url}") or name_of(text.strip()))
        if names[-1] not in lines:
            raise InputError(
                f"{redacted(text)} was not added with `envsolve add`",
                f"Added are: {', '.join(lines) or 'none'}. "
                "To leave out one of the repo's own, run `envsolve install --skip NAME`.",
            )
    return names
