"""Keeping the plan in a written folder, and its locks, up to date."""

import functools
import os
from pathlib import Path

from envsolve import output
from envsolve.model import events
from envsolve.model.errors import InputError
from envsolve.model.plan import Plan
from envsolve.model.request import Request
from envsolve.planning import fetching, replanning
from envsolve.planning.inputs import plan_for, source_of
from envsolve.setup import clones
from envsolve.setup.environment import check_platform


class StoredPlan:
    """The plan in `folder`, whose lock file the caller holds."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.plan = folder, output.read_plan(folder)
        self.repo = Path(self.plan.repo)
        check_platform(self.plan, folder)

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
        if locked and output.stale_locks(plan, self.folder):
            from envsolve.locking import locks

            events.step("Updating the locks")
            locks.lock(self.folder)

    def refresh(self) -> None:
        """Bring the plan up to the working tree, with the submodules and clones that it needs."""
        self.adopt(replanning.refreshed(self.plan, self.folder))
        if self.plan.recipe.submodules:
            events.step("Fetching submodules, and planning again with their code")
            clones.fetch_submodules(self.plan)
            self.adopt(self._solved(self.plan.request))
        if any(not (self.repo / clone.path).exists() for clone in self.plan.recipe.clones):
            clones.fetch_clones(self.plan)
            self.adopt(self._solved(self.plan.request))
        if not self.plan.sources_read:
            self.adopt(self._with_sources(self.plan))

    def planned_for(self, request: Request, *, keep_toolchain: bool) -> Plan:
        """Return the plan for another request. Nothing is written."""
        if request == self.plan.request:
            return self.plan
        if keep_toolchain:
            plan = replanning.refreshed(self.plan, self.folder, request)
        else:
            plan = self._solved(request)
        return self._with_sources(output.as_stored(plan, self.folder))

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

    def _solved(self, request: Request) -> Plan:
        place = replanning.Destination(source_of(self.plan), self.folder, self.plan)
        return plan_for(replanning.inputs_for(place, request))

    def _with_sources(self, plan: Plan) -> Plan:
        solve = functools.partial(replanning.refreshed, plan, self.folder)
        return fetching.read_sources(plan, self.folder, solve)
