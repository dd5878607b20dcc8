"""One run of setup, and the failures that it ends with."""

import itertools
import os
import re
from pathlib import Path

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.locking import own_conda
from envsolve.model import events
from envsolve.model.failures import Failure, Stage, StageError, stage
from envsolve.model.files import unlinked
from envsolve.model.plan import Plan
from envsolve.model.report import Report
from envsolve.model.values import Value
from envsolve.output.runner import restored_table
from envsolve.repair.findings import Finding
from envsolve.repair.stored_plan import StoredPlan
from envsolve.setup import entering, others, runner, schedule
from envsolve.setup.consistency import Installed
from envsolve.setup.environment import Environment, environment_of
from envsolve.setup.report import save
from envsolve.setup.runner import Options

# What setup says as it starts to build, and what torch says as it starts ninja.
_JOBS = re.compile(rb"(?:Building with MAX_JOBS=|Using envvar MAX_JOBS \()(\d{1,9})")


class Attempt(Value, frozen=True, kw_only=True):
    plan: Plan
    environment: Environment
    log: Path
    variables: tuple[tuple[str, str], ...] = ()
    stage: Stage = "import"  # the last that it began
    report: Report = Report()
    failures: tuple[Failure, ...] = ()  # the fatal ones first; none that the user's flags caused
    findings: tuple[Finding, ...] = ()  # of its log. Each is also a failure of kind `diagnosed`

    def installed(self) -> Installed:
        return Installed(self.plan, self.environment.sites, self.environment.state)

    def jobs(self) -> int:
        """Return the most compilers that one of its builds was allowed to run at once."""
        with self.log.open("rb") as lines:
            seen = [int(found[1]) for found in map(_JOBS.search, lines) if found]
        return max(seen, default=schedule.job_limit(dict(self.variables)))


def attempt(stored: StoredPlan, plan: Plan, environment: Environment, options: Options) -> Attempt:
    """Store `plan` if it is a new one, and set it up, with a log of its own."""
    logs = unlinked(stored.folder, "logs")
    numbered = (logs / f"install-{number}.log" for number in itertools.count(1))
    log = next(path for path in numbered if not os.path.lexists(path))
    reached: Stage = "import"
    with events.logged_to(log):
        try:
            report = _set_up(stored, plan, environment, options)
            waiting: list[Failure] = []
            if report.ready and options.tries:
                reached = "trial"
                report, waiting = _try(stored, environment, report)
            failures = [failure for failure in report.problems if not failure.excused] + waiting
            if not report.ready and not report.ok:
                events.detail(f"error: {report.summary}")
        except StageError as error:
            report, failures, reached = Report(), list(error.failures), error.failures[0].stage
            events.detail(f"error: {error}\n{error.hint}".strip())
    findings: tuple[Finding, ...] = ()
    if not (report.ok or report.ready):  # a trial's log holds the errors of its stand-ins
        from envsolve.repair.diagnosis import diagnose

        findings = diagnose(log).findings
    diagnosed = [
        Failure(stage=reached, kind="diagnosed", name=finding.cause, detail=finding.summary)
        for finding in findings
    ]
    # The start check knows more than the log does, and the log more than a stage that stopped.
    failures = failures + diagnosed if report.problems else diagnosed + failures
    return Attempt(
        plan=stored.plan,
        environment=environment_of(stored.folder, environment.prefix),
        log=log,
        variables=options.variables,
        stage=reached,
        report=report,
        failures=tuple(sorted(failures, key=lambda failure: not failure.fatal)),
        findings=findings,
    )


def _try(
    stored: StoredPlan, environment: Environment, ready: Report
) -> tuple[Report, list[Failure]]:
    """Return the report with its trials, and what real runs have died of."""
    from envsolve.repair import trying

    made = environment_of(stored.folder, environment.prefix)
    # As the user enters it: with other compilers, torch would build its JIT extensions anew.
    setup = entering.enter(stored.plan, stored.folder.resolve(), made, {})
    report = trying.after_install(setup, ready)
    if report is not ready:
        for other, planned in zip(others.setups(setup), stored.plan.others, strict=True):
            own = trying.after_install(other, Report(ok=True, ready=True))
            report = others.joined(report, own, planned.repo, other.repo)
            save(setup, report)
    waiting = trying.take_waiting(setup)
    if report.ok:
        runner.say_done(setup)
    return report, waiting


def _set_up(stored: StoredPlan, plan: Plan, environment: Environment, options: Options) -> Report:
    if plan is not stored.plan:
        with stage("lock"):
            stored.adopt(plan)
    restored = restored_table(stored.plan, Knowledge())
    options = replace(options, conda=own_conda.COMMAND)
    with stage("environment"):
        return runner.set_up(stored.plan, stored.folder, environment, restored, options)
