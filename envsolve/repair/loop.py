"""Building what a plan describes: run setup and, where its failure teaches something, try again."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve import output
from envsolve.kb import Knowledge
from envsolve.locking import own_conda
from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError, InputError, NoSolution
from envsolve.model.files import unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.report import Report, StartCheck
from envsolve.model.request import Request
from envsolve.model.values import Value
from envsolve.output import added
from envsolve.output.saved import SavedFolder
from envsolve.planning import fetching, replanning
from envsolve.planning.inputs import plan_for, source_of
from envsolve.repair.diagnosis.findings import Finding
from envsolve.setup import clones, disk, making, replacing, runner, schedule, submodules
from envsolve.setup.environment import check_platform, environment_of
from envsolve.setup.runner import Options
from envsolve.solver.compat import planning


class Outcome(Value, frozen=True, kw_only=True):
    ok: bool
    ready: bool = False
    starts: tuple[StartCheck, ...] = ()
    summary: str = ""  # of the last check
    prefix: str
    log: str
    retries: tuple[str, ...] = ()  # what was changed before each further attempt
    findings: tuple[Finding, ...] = ()  # the diagnosis of the last attempt, if it failed


class Installer:
    """Sets up the plan in `folder`, whose lock the caller holds."""

    def __init__(self, folder: Path, prefix: Path | None) -> None:
        self.folder, self.plan = folder, output.read_plan(folder)
        check_platform(self.plan, folder)
        self.environment = environment_of(folder, prefix)
        self.variables: dict[str, str] = {}
        self.jobs = schedule.job_limit({})

    def adopt(self, plan: Plan) -> None:
        """Write what has changed, and lock again if the plan was locked."""
        plan = output.as_stored(plan, self.folder)
        for line in replanning.differences(self.plan, plan):
            events.step(f"The plan changes. {line}")
        locked = output.locks(self.folder) and not output.stale_locks(self.plan, self.folder)
        if output.outdated(plan, self.folder):
            for copy in output.write(plan, self.folder, edits=False):
                events.warn(f"a file that you edited was replaced; your version is {copy}")
        self.plan = plan
        if locked and output.stale_locks(self.plan, self.folder):
            from envsolve.locking import locks

            events.step("Updating the locks")
            locks.lock(self.folder)

    def refresh(self) -> None:
        """Bring the plan up to the working tree, with the submodules and clones that it needs."""
        self.adopt(self._refreshed(self.plan.request))
        if self.plan.recipe.submodules:
            events.step("Fetching submodules, and planning again with their code")
            submodules.fetch_submodules(self.plan)
            self.adopt(self._solved(self.plan.request))
        if any(not Path(self.plan.repo, clone.path).exists() for clone in self.plan.recipe.clones):
            clones.fetch_clones(self.plan)
            self.adopt(self._solved(self.plan.request))
        self.read_sources()

    def read_sources(self) -> None:
        if not self.plan.sources_read:
            self.adopt(fetching.read_sources(self.plan, self.folder, self._refreshed))

    def _refreshed(self, request: Request) -> Plan:
        return replanning.refreshed(self.plan, self.folder, request)

    def parts(self, paths: Iterable[str]) -> Iterator[str]:
        """The names of the parts that these paths give."""
        known = [build.path for build in self.plan.builds]
        known += [companion.name for companion in self.plan.recipe.packages.companions]
        for path in paths:
            places = (os.path.join(self.plan.repo, path), path)
            names = [Path(os.path.relpath(place, self.plan.repo)).as_posix() for place in places]
            if not (found := next((name for name in (path, *names) if name in known), None)):
                raise InputError(
                    f"--only {path}: the plan builds no such part",
                    f"Its parts are: {', '.join(known) or 'none'}.",
                )
            yield found

    def _solved(self, request: Request) -> Plan:
        place = replanning.Destination(source_of(self.plan), self.folder, self.plan)
        return plan_for(replanning.inputs_for(place, request))

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        with (
            programs.stopped_by_signals(),
            making.held(self.folder, self.environment, Path(self.plan.repo)) as self.environment,
        ):
            yield

    def run(self, options: Options, *, retries: int, check_disk: bool) -> Outcome:
        with self._held():
            if check_disk:
                disk.check_room(self.plan, self.environment, anew=options.recreate)
            return self._until_ready(retries, options)

    def _until_ready(self, retries: int, options: Options) -> Outcome:
        recreate = options.recreate
        disposable = recreate or not self.environment.finished
        changes: list[str] = []
        ready: Plan | None = None  # the last plan that was
        while True:
            anew = (recreate and not changes) or (disposable and self.environment.unfit(self.plan))
            outcome = self._attempt(replace(options, recreate=bool(anew)), changes)
            environment = self.environment
            if ready and not outcome.ready:
                events.step("That made it worse, so the change is taken back")
                self.adopt(ready)
                return self._attempt(replace(options, recreate=False), changes[:-1])
            ready = self.plan if outcome.ready else None
            suggested: list[Finding] = []
            change = len(changes) < retries and self._learn(outcome, suggested)
            # Beside its twin, setup would take an environment for one that it may replace.
            held = not disposable and environment.previous.ours and environment.unfit(self.plan)
            if not change or held:
                return replace(outcome, findings=(*suggested, *outcome.findings))
            changes.append(change)
            events.send("retry", change)

    def add(self, requirements: Sequence[str], *, retries: int) -> Outcome:
        """Where they cannot be installed, the plan and the environment stay as they were."""
        with self._held():
            environment, worked = self.environment, False
            saved, last = SavedFolder(self.folder), environment.report()
            try:
                more = added.with_more(self.folder, requirements)
                write_atomic(unlinked(self.folder, added.FILE), more)
                self.refresh()
                if unfit := environment.unfit(self.plan):
                    hint = "For another toolchain, use `install --recreate`."
                    raise EnvsolveError(f"the environment {unfit}", hint)
                if environment.finished:
                    replacing.keep_twin(environment, environment.previous.real)
                outcome = self._until_ready(retries, Options(adding=True))
                worked = outcome.ok or bool(outcome.summary and not (last and last.ready))
                return outcome
            finally:
                if worked:
                    replacing.drop_previous(environment, self.folder, Path(self.plan.repo))
                else:
                    saved.restore()

    def _attempt(self, options: Options, changes: Sequence[str]) -> Outcome:
        logs = unlinked(self.folder, "logs")
        numbered = (logs / f"install-{n}.log" for n in itertools.count(1))
        log = next(path for path in numbered if not os.path.lexists(path))
        variables = tuple(self.variables.items())
        options = replace(options, variables=variables, conda=own_conda.COMMAND)
        restored = planning.table(self.plan.recipe.compat, Knowledge())
        self.report = Report()
        with events.logged_to(log):
            try:
                self.report = runner.set_up(
                    self.plan, self.folder, self.environment, restored, options
                )
                if not self.report.ok:
                    events.detail(f"error: {self.report.summary}")
            except (EnvsolveError, OSError) as error:
                events.detail(f"error: {error}\n{getattr(error, 'hint', '')}".strip())
        self.environment = environment_of(self.folder, self.environment.prefix)
        findings: tuple[Finding, ...] = ()
        if not self.report.ok:
            from envsolve.repair import diagnosis

            findings = diagnosis.diagnose(log).findings
        return Outcome(
            ok=self.report.ok,
            ready=self.report.ready,
            starts=self.report.starts,
            summary=self.report.summary,
            prefix=str(self.environment.prefix),
            log=str(log),
            retries=tuple(changes),
            findings=findings,
        )

    def _learn(self, outcome: Outcome, suggested: list[Finding]) -> str:
        """Change what the attempt showed to be wrong, and say what; nothing if it showed none."""
        if outcome.ok and not self.report.problems:
            return ""
        from envsolve.repair import retry
        from envsolve.repair.repairers.providers import as_finding

        def tell(line: str) -> None:
            events.note(line)
            suggested.extend(filter(None, [as_finding(line)]))

        prefix = self.environment.real
        change = retry.after(self.plan, prefix, outcome.findings, self.jobs, tell)
        if change is None:
            if moved := fetching.moved_on(self.plan, prefix):
                self.adopt(self._refreshed(moved[0]))
                self.read_sources()
            return moved[1] if moved else ""
        request = change.applied_to(self.plan.request)
        try:
            if change.limits:
                self.adopt(self._solved(request))
            elif change.repairs:
                self.adopt(self._refreshed(request))
            self.read_sources()
        except NoSolution:
            return ""
        self.variables |= change.env
        self.jobs = int(self.variables.get("MAX_JOBS", self.jobs))
        return change.why
