"""The loop of `install`: set up, change what the failures point to, and set up again."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Change, Failure
from envsolve.model.plan import Plan
from envsolve.model.report import StartCheck
from envsolve.model.trials import Trial
from envsolve.model.values import Value
from envsolve.output import SavedFolder
from envsolve.repair import changes, computed
from envsolve.repair.attempts import Attempt, attempt
from envsolve.repair.findings import Finding
from envsolve.repair.stored_plan import StoredPlan
from envsolve.setup import replacing
from envsolve.setup.environment import Environment
from envsolve.setup.runner import Options

Proposal = Mapping[Change, Failure]  # changes for one attempt, each with the failure it is for


class Outcome(Value, frozen=True, kw_only=True):
    ok: bool
    ready: bool = False
    starts: tuple[StartCheck, ...] = ()
    trials: tuple[Trial, ...] = ()
    summary: str = ""
    prefix: str
    log: str  # of the last attempt that was not taken back, which the fields above describe too
    retries: tuple[str, ...] = ()  # what was changed before each further attempt
    dropped: tuple[str, ...] = ()  # each change that was not kept, and why
    findings: tuple[Finding, ...] = ()  # what the user may do about the failures that are left


class _Objection(NamedTuple):
    # A setback is that of all the changes of an attempt together.
    kind: Literal["no effect", "no progress", "setback"]
    why: str


class RepairLoop:
    """Sets up a stored plan in an environment that the caller holds."""

    def __init__(self, stored: StoredPlan, environment: Environment, options: Options) -> None:
        self._stored, self._environment, self._options = stored, environment, options
        self._may_replace = options.recreate or not environment.finished
        self._tried = set(map(changes.label, stored.plan.request.repairs))
        self._stuck: set[str] = set()  # subjects on which setup has not followed a change
        self._detours = tuple(stored.detours)  # taken before the first attempt
        self._retries: list[str] = []
        self._dropped: list[str] = []
        self._suggestions: list[Finding] = []

    def run(self, retries: int) -> Outcome:
        best = self._attempt(self._stored.plan, self._options)
        if declared := computed.proposal(best, self._stored.folder, best.plan.computed):
            new = {change: declared[change] for change in declared if self._is_new(change)}
            best = (new and self._try(new, best)) or best
        while best.failures and (better := self._improve(best, retries)):
            best = better
        self._stored.pin_to(best.environment)
        return Outcome(
            ok=best.report.ok,
            ready=best.report.ready,
            starts=best.report.starts,
            trials=best.report.trials,
            summary=best.report.summary,
            prefix=str(best.environment.prefix),
            log=str(best.log),
            retries=(*map(changes.explained, self._detours), *self._retries),
            dropped=tuple(self._dropped),
            findings=(*self._suggestions, *best.findings),
        )

    def _improve(self, before: Attempt, retries: int) -> Attempt | None:
        """Try changes until an attempt gets further, or the changes or the retries run out."""
        from envsolve.repair.repairers import ChangeSearch

        search = ChangeSearch(before)
        while len(self._retries) < retries and (proposal := search.propose(self._is_new)):
            if after := self._try(proposal, before):
                return after
        self._suggestions = search.suggestions()
        return None

    def _is_new(self, change: Change) -> bool:
        return not (changes.label(change) in self._tried or changes.subject(change) in self._stuck)

    def _try(self, proposal: Proposal, before: Attempt) -> Attempt | None:
        """Return an attempt with those of the changes that help, if any does."""
        request, variables = changes.applied(proposal, before.plan.request)
        limited = any(map(changes.moves_toolchain, proposal))
        try:
            plan = self._stored.planned_for(request, keep_toolchain=not limited)
            objections = self._judge_plan(proposal, before, plan)
        except EnvsolveError as error:
            objections = dict.fromkeys(proposal, _Objection("setback", str(error)))
        if not objections:
            after, objections = self._set_up(proposal, before, plan, variables)
            ignored = [change for change in objections if objections[change].kind == "no effect"]
            self._stuck.update(map(changes.subject, ignored))
        if not objections:
            self._tried.update(map(changes.label, proposal))
            return after
        if len(proposal) > 1 and any(one.kind == "setback" for one in objections.values()):
            first = next(iter(proposal))  # any of them may be to blame, so they go one by one
            return self._try({first: proposal[first]}, before)
        for change, objection in objections.items():
            self._drop(change, objection)
        rest = {change: proposal[change] for change in proposal if change not in objections}
        return self._try(rest, before) if rest else None

    def _judge_plan(
        self, proposal: Proposal, before: Attempt, plan: Plan
    ) -> dict[Change, _Objection]:
        if not self._may_replace and (unfit := before.environment.unfit(plan)):
            why = f"the environment {unfit}. To replace it, pass --recreate"
            return dict.fromkeys(proposal, _Objection("setback", why))
        reasons = {change: changes.no_effect_on_plan(change, before, plan) for change in proposal}
        return {change: _Objection("no effect", why) for change, why in reasons.items() if why}

    def _set_up(
        self, proposal: Proposal, before: Attempt, plan: Plan, variables: dict[str, str]
    ) -> tuple[Attempt, dict[Change, _Objection]]:
        """Make an attempt. Unless all its changes help, put everything back as it was."""
        self._retries.append("; ".join(map(changes.explained, proposal)))
        events.send("retry", self._retries[-1])
        variables = dict(before.variables) | variables
        options = replace(self._options, recreate=False, variables=tuple(variables.items()))
        stored, saved, helped = self._stored, SavedFolder(self._stored.folder), False
        with replacing.snapshot(before.environment, stored.folder, stored.repo) as put_back:
            try:
                after = self._attempt(plan, options)
                objections = _judge_attempt(proposal, before, after)
                helped = not objections
            finally:
                if not helped:
                    events.step("Putting the plan and the environment back as they were")
                    saved.restore()
                    stored.plan = before.plan
                    put_back()
        return after, objections

    def _attempt(self, plan: Plan, options: Options) -> Attempt:
        if self._may_replace and self._environment.unfit(plan):
            options = replace(options, recreate=True)
        made = attempt(self._stored, plan, self._environment, options)
        self._environment = made.environment
        return made

    def _drop(self, change: Change, objection: _Objection) -> None:
        label = changes.label(change)
        self._tried.add(label)
        verdict = "has no effect" if objection.kind == "no effect" else "does not help"
        self._dropped.append(f"{label} {verdict}, and is dropped: {objection.why}")
        events.warn(self._dropped[-1])


def _judge_attempt(proposal: Proposal, before: Attempt, after: Attempt) -> dict[Change, _Objection]:
    if why := changes.setback(before, after):
        return dict.fromkeys(proposal, _Objection("setback", f"{why} (see {after.log})"))
    objections = {}
    for change, failure in proposal.items():
        if why := changes.no_effect_on_setup(change, after):
            objections[change] = _Objection("no effect", why)
        elif changes.remains(failure, after):
            objections[change] = _Objection("no progress", f"it still fails: {failure.detail}")
    return objections
