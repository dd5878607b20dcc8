"""`resolve` and `pin`: from a repo and flags, as people give them, to a plan."""

import os
from pathlib import Path

from typing_extensions import Unpack

from envsolve import output
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.model.request import Flags, Request
from envsolve.output import plans
from envsolve.planning.inputs import Repo, gather, plan_for


def resolve(repo: Repo = ".", **flags: Unpack[Flags]) -> Plan:
    """Plan for a scanned project, or for anything that `scan` takes.

    Raises NoSolution when no toolchain fits, and InputError for a bad flag or repo.
    """
    return plan_for(gather(repo, Request().updated(flags)))


def pin(out: str | os.PathLike[str] = ".") -> Plan:
    """Pin every package of the plan in a written folder, and write its files again.

    Raises EnvsolveError where the packages conflict, or an index does not answer.
    """
    from envsolve.planning import pinning

    folder = plans.plan_folder(Path(out))
    with output.busy(folder):
        pinned = pinning.pin(output.read_plan(folder), folder)
        if pinned.obstacles:
            raise EnvsolveError(f"the packages cannot be pinned: {'; '.join(pinned.obstacles)}")
        output.write(pinned.plan, folder, listed=pinned.listed)
    return output.read_plan(folder)
