"""Building what a plan describes: run setup and, where its failure teaches something, try again."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envsolve import added, api, fetching, output, replanning
from envsolve.diagnosis.findings import Finding
from envsolve.errors import EnvsolveError, InputError, NoSolution
from envsolve.files import write_atomic
from envsolve.installing import disk, own_conda, replacing, scripts
from envsolve.installing.environment import Environment, environment_of
from envsolve.installing.replacing import SavedFolder
from envsolve.output import record
from envsolve.plan import Plan
from envsolve.request import Request
from envsolve.values import Value


class Outcome(Value, frozen=True, kw_only=True):
    ok: bool
    ready: bool = False
    starts: tuple[dict[str, Any], ...] = ()
    summary: str = ""  # of the last check
    prefix: str
    log: str
    retries: tuple[str, ...] = ()  # what was changed before each further attempt
    findings: tuple[Finding, ...] = ()  # the diagnosis of the last attempt, if it failed


class Installer:
    """Sets up the plan in `folder`, whose lock the caller holds. `tell` gets all output."""

    def __init__(self, folder: Path, prefix: Path | None, tell: Callable[[str], None]) -> None:
        self.folder, self.tell = folder, tell
        self.plan = output.read_plan(folder)
        scripts.check_platform(self.plan, folder)
        self.environment = Environment(environment_of(folder, prefix))
        self.variables = scripts.prefix_variable(prefix) | {"ENVSOLVE_INSTALLING": "1"}
        jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
        if not re.fullmatch(r"[0-9]{1,9}", jobs):  # torch would ignore it, and use every core
            raise InputError(
                f"MAX_JOBS={jobs!r} is not a number", "Set it like MAX_JOBS=4, or unset it."
            )
        self.jobs = int(jobs)

    def adopt(self, plan: Plan) -> None:
        """Write what has changed, and lock again if the plan was locked."""
        plan = output.as_stored(plan, self.folder)
        for line in replanning.differences(self.plan, plan):
            self.tell(f"==> The plan changes. {line}")
        locked = output.locks(self.folder) and not output.stale_locks(self.plan, self.folder)
        if output.outdated(plan, self.folder):
            for copy in output.write(plan, self.folder, edits=False):
                self.tell(f"warning: a file that you edited was replaced; your version is {copy}")
        self.plan = plan
        if locked and output.stale_locks(self.plan, self.folder):
            from envsolve import locking

            self.tell("==> Updating the locks")
            locking.lock(self.folder)

    def refresh(self) -> None:
        """Bring the plan up to the working tree, with the submodules and clones that it needs."""
        self.adopt(self._refreshed(self.plan.request))
        if self.plan.recipe.submodules:
            self.tell("==> Fetching submodules, and planning again with their code")
            scripts.step(self.folder, "submodules")
            self.adopt(self._solved(self.plan.request))
        if any(not Path(self.plan.repo, clone.path).exists() for clone in self.plan.recipe.clones):
            scripts.step(self.folder, "clones")
            self.adopt(self._solved(self.plan.request))
        self.read_sources()

    def read_sources(self) -> None:
        if not self.plan.sources_read:
            self.adopt(fetching.read_sources(self.plan, self.folder, self._refreshed, self.tell))

    def _refreshed(self, request: Request) -> Plan:
        return replanning.refreshed(self.plan, self.folder, request)

    def parts(self, paths: Iterable[str]) -> Iterator[str]:
        """setup's flags for building these paths alone."""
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
            yield f"--only={found}"

    def _solved(self, request: Request) -> Plan:
        place = replanning.Place(api.source_of(self.plan), self.folder, self.plan)
        return api.plan_for(replanning.inputs_for(place, request))

    def run(
        self, *, retries: int, recreate: bool, check_disk: bool, flags: Sequence[str] = ()
    ) -> Outcome:
        self._restore()
        if check_disk:
            disk.check_room(self.plan, self.environment.prefix, anew=recreate)
        try:
            return self._until_ready(retries, recreate, flags)
        finally:
            self._restore()

    def _restore(self) -> None:
        if replacing.restore(self.environment, self.folder, Path(self.plan.repo)):
            self.tell(f"==> The earlier environment is back at {self.environment.prefix}")

    def _until_ready(self, retries: int, recreate: bool, flags: Sequence[str]) -> Outcome:
        environment = self.environment
        disposable = recreate or not environment.finished
        changes: list[str] = []
        ready: Plan | None = None  # the last plan that was
        while True:
            anew = (recreate and not changes) or (disposable and environment.unfit(self.plan))
            outcome = self._attempt([*flags, *["--recreate"] * bool(anew)], changes)
            if ready and not outcome.ready:
                self.tell("==> That made it worse, so the change is taken back")
                self.adopt(ready)
                return self._attempt(flags, changes[:-1])
            ready = self.plan if outcome.ready else None
            suggested: list[Finding] = []
            change = len(changes) < retries and self._learn(outcome, suggested)
            # Beside its twin, setup would take an environment for one that it may replace.
            held = not disposable and environment.previous.ours and environment.unfit(self.plan)
            if not change or held:
                return replace(outcome, findings=(*suggested, *outcome.findings))
            changes.append(change)
            self.tell(f"==> Trying again: {change}")

    def add(self, requirements: Sequence[str], *, retries: int) -> Outcome:
        """Where they cannot be installed, the plan and the environment stay as they were."""
        environment, worked = self.environment, False
        self._restore()
        saved, was_ready = SavedFolder(self.folder), environment.report().get("ready")
        self.variables["ENVSOLVE_ADDING"] = "1"
        try:
            more = added.with_more(self.folder, requirements)
            write_atomic(record.unlinked(self.folder, added.FILE), more)
            self.refresh()
            if unfit := environment.unfit(self.plan):
                raise EnvsolveError(
                    f"the environment {unfit}", "For another toolchain, use `install --recreate`."
                )
            if environment.finished:
                replacing.keep_twin(environment)
            outcome = self._until_ready(retries, False, ())
            worked = outcome.ok or bool(outcome.summary and not was_ready)
            return outcome
        finally:
            if worked:
                replacing.drop_previous(environment, self.folder, Path(self.plan.repo))
            else:
                saved.restore()
                self._restore()

    def _attempt(self, flags: Sequence[str], changes: Sequence[str]) -> Outcome:
        logs = record.unlinked(self.folder, "logs")
        numbered = (logs / f"install-{n}.log" for n in itertools.count(1))
        log = next(path for path in numbered if not os.path.lexists(path))
        before = self.environment.checked_at()
        with own_conda.offered() as variable:
            variables = self.variables | variable
            ok = scripts.set_up(self.plan, self.folder, log, variables, self.tell, flags)
        # A setup that stops early leaves the report of an earlier one.
        checked = self.environment.checked_at() != before
        self.report = self.environment.report() if ok or checked else {}
        findings: tuple[Finding, ...] = ()
        if not ok:
            from envsolve import diagnosis

            findings = diagnosis.diagnose(log).findings
        return Outcome(
            ok=ok,
            ready=ok and bool(self.report.get("ready")),
            starts=tuple(self.report.get("starts", ())),
            summary=self.report.get("summary", ""),
            prefix=str(self.environment.prefix),
            log=str(log),
            retries=tuple(changes),
            findings=findings,
        )

    def _learn(self, outcome: Outcome, suggested: list[Finding]) -> str:
        """Change what the attempt showed to be wrong, and say what; nothing if it showed none."""
        if outcome.ok and not self.report.get("problems"):
            return ""
        from envsolve.installing import retry
        from envsolve.installing.repair.providers import as_finding

        def tell(line: str) -> None:
            self.tell(line)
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
