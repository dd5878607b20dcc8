"""The repairers. Each yields the changes that may mend a failure, the best first."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from envsolve.index.archives import UNREADABLE
from envsolve.model import events
from envsolve.model.failures import Change, Failure
from envsolve.repair.attempts import Attempt
from envsolve.repair.changes import subject
from envsolve.repair.findings import Finding
from envsolve.repair.repairers import builds, known, moves, providers, sources
from envsolve.repair.repairers.case import Case

Repairer = Callable[[Failure, Case], Iterator[Change]]

# From the best evidence to the weakest.
_OF_PACKAGES: tuple[Repairer, ...] = (
    providers.add_provider,
    moves.step_back,
    moves.find_name,
    moves.find_keyword,
    known.meet_requirement,
    known.follow_diagnosis,
    moves.catch_up,
    moves.pass_error,
    moves.take_wheel,
)


def change_packages(failure: Failure, case: Case) -> Iterator[Change]:
    if not case.plan.recipe.offline:
        for repairer in _OF_PACKAGES:
            yield from repairer(failure, case)


# Cheapest first. An attempt takes its changes from the first that has any.
REPAIRERS: tuple[Repairer, ...] = (
    sources.route_around,
    builds.fewer_jobs,
    builds.add_left_out,
    change_packages,
    known.limit_toolchain,
    builds.later_release,
    builds.newer_commit,
)


class ChangeSearch:
    """The changes for one attempt's failures. Each is looked for once, when it is first wanted."""

    def __init__(self, attempt: Attempt) -> None:
        self._case = Case(attempt)
        self._found: dict[tuple[Repairer, Failure], Iterator[Change]] = {}

    def propose(self, is_new: Callable[[Change], bool]) -> dict[Change, Failure]:
        """Return the changes for the next attempt, each with the failure that it is for."""
        events.quiet_step("Looking for a repair")
        proposal: dict[Change, Failure] = {}
        for repairer in REPAIRERS:
            for failure in self._case.failures:
                taken = set(map(subject, proposal))
                # What a package does once it has moved is for the next check to show.
                if failure.owner in taken or failure.importer in taken:
                    continue
                change = next(filter(is_new, self._changes(repairer, failure)), None)
                if change and subject(change) not in taken:
                    proposal[change] = failure
            if proposal:
                break
        return proposal

    def _changes(self, repairer: Repairer, failure: Failure) -> Iterator[Change]:
        changes = self._found.get((repairer, failure)) or repairer(failure, self._case)
        self._found[repairer, failure], changes = itertools.tee(changes)
        try:
            yield from changes
        except UNREADABLE as error:
            events.warn(f"not repaired: {failure.detail}: {error}")

    def suggestions(self) -> list[Finding]:
        """Warn of the packages that may help but that the user must choose, and return them."""
        found: dict[str, Finding] = {}
        for failure in self._case.failures:
            if failure.fatal and not self._case.plan.recipe.offline:
                with contextlib.suppress(*UNREADABLE):
                    for suggest in (providers.suggest, known.suggest):
                        for finding in suggest(failure, self._case):
                            found.setdefault(finding.fix, finding)
        for finding in found.values():
            events.warn(f"{finding.summary} If it is what the authors meant, run: {finding.fix}")
        return list(found.values())
