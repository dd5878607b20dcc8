"""Keeping the plan in a written folder, and its locks, up to date."""

import contextlib
import functools
import os
from pathlib import Path

from envsolve import output
from envsolve.model import events, others
from envsolve.model.errors import InputError
from envsolve.model.outages import Outage
from envsolve.model.pinned import pip_pins
from envsolve.model.plan import Plan
from envsolve.model.request import Request
from envsolve.planning import detours, fetching, replanning
from envsolve.planning.inputs import plan_for, source_of
from envsolve.setup import clones, held
from envsolve.setup.environment import Environment, check_platform, environment_of


class StoredPlan:
    """The plan in `folder`, whose lock file the caller holds."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.plan = folder, output.read_plan(folder)
        self.repo = Path(self.plan.repo)
        self.detours: list[Outage] = []  # the sources that were found to fail before any attempt
        check_platform(self.plan, folder)

    def adopt(self, plan: Plan, listed: output.Listed = None) -> None:
        """Write what has changed, and lock again if the plan was locked."""
        plan = output.as_stored(plan, self.folder)
        for line in replanning.differences(self.plan, plan):
            events.step(f"The plan changes. {line}")
        locked = output.is_locked(self.plan, self.folder)
        if output.outdated(plan, self.folder):
            self._write(plan, listed)
        self.plan = plan
        if locked and output.stale_locks(plan, self.folder):
            from envsolve.locking import locks

            events.step("Updating the locks")
            locks.lock(self.folder)

    def pin_to(self, environment: Environment) -> None:
        """Write back what the environment holds, so that every written file gives the same."""
        found = held.pins(self.plan, environment)
        if found is None or held.are_pinned(self.plan, *found):
            return
        from envsolve.planning import pinning

        pinned = pinning.holding(self.plan, *found)
        for warning in pinned.warnings:
            events.warn(warning)
        self._write(pinned.plan, pinned.listed)
        self.plan = pinned.plan

    def _write(self, plan: Plan, listed: output.Listed = None) -> None:
        for copy in output.write(plan, self.folder, edits=False, listed=listed):
            events.warn(f"a file that you edited was replaced; your version is {copy}")

    def refresh(self, request: Request | None = None, *, survey: bool = False) -> None:
        """Bring the plan up to the working tree, with the submodules and clones that it needs.

        With `survey`, it also goes around the sources that do not serve.
        """
        self.adopt(replanning.refreshed(self.plan, self.folder, request))
        if lacking := [plan for plan in self._repos() if plan.recipe.submodules]:
            events.step("Fetching submodules, and planning again with their code")
            for plan in lacking:
                clones.fetch_submodules(plan)
            self.adopt(self._solved(self.plan.request))
        for plan in self._repos():
            if any(not Path(plan.repo, clone.path).exists() for clone in plan.recipe.clones):
                clones.fetch_clones(plan)
                self.adopt(self._solved(self.plan.request))
        known = self.plan.request.outages
        if (plan := self._with_sources(self.plan, survey=survey)) is not self.plan:
            self.detours = [outage for outage in plan.request.outages if outage not in known]
            self.adopt(plan)
        if not (pip_pins(self.plan) or self.plan.recipe.offline or os.getenv("ENVSOLVE_OFFLINE")):
            self._pin()

    def _pin(self) -> None:
        """Find what the resolved set means for the plan, before gigabytes are fetched for it."""
        from envsolve.locking.tools import Unsolvable
        from envsolve.planning import pinning

        with contextlib.suppress(Unsolvable):  # setup may yet get round it, as it builds sources
            plan = held.preferring(self.plan, environment_of(self.folder))
            pinned = pinning.pin(plan, self.folder, only_pip=True)
            self.adopt(pinned.plan, pinned.listed)

    def planned_for(self, request: Request, *, keep_toolchain: bool) -> Plan:
        """Return the plan for another request. Nothing is written."""
        if request == self.plan.request:
            return self.plan
        plan = self._replanned(self.plan, request, keep_toolchain)
        moved = replanning.chosen(plan) != replanning.chosen(self.plan)
        return self._with_sources(plan, survey=moved)

    def _replanned(self, old: Plan, request: Request, keep_toolchain: bool) -> Plan:
        if keep_toolchain:
            return output.as_stored(replanning.refreshed(old, self.folder, request), self.folder)
        return output.as_stored(self._solved(request), self.folder)

    def part_at(self, path: str) -> str:
        """Return the name of the part that `--only` means by a path."""
        known = [build.path for build in self.plan.builds]
        known += [companion.name for companion in self.plan.recipe.packages.companions]
        places = (self.repo / path, path)
        relative = [Path(os.path.relpath(place, self.repo)).as_posix() for place in places]
        for name in (path, *relative):
            if name in known:
                return name
        raise InputError(
            f"--only {path}: the plan builds no such part",
            f"Its parts are: {', '.join(known) or 'none'}.",
        )

    def _repos(self) -> list[Plan]:
        return [self.plan, *(plan for plan, _ in others.each(self.plan, self.folder))]

    def _solved(self, request: Request) -> Plan:
        place = replanning.Destination(source_of(self.plan), self.folder, self.plan)
        return replanning.with_pins_of(self.plan, plan_for(replanning.inputs_for(place, request)))

    def _with_sources(self, plan: Plan, *, survey: bool) -> Plan:
        """Read the sources that it builds. What they need may come from further places."""
        survey = survey and not os.getenv("ENVSOLVE_OFFLINE")
        while True:
            plan = detours.served(plan, self._replanned) if survey else plan
            solve = functools.partial(replanning.refreshed, plan, self.folder)
            read = fetching.read_sources(plan, self.folder, solve)
            if not survey or replanning.chosen(read) == replanning.chosen(plan):
                return read
            plan = read
