"""`resolve`: from a repo and flags, as people give them, to a plan."""

from typing_extensions import Unpack

from envsolve.model.plan import Plan
from envsolve.model.request import Flags, Request
from envsolve.planning.inputs import Repo, gather, plan_for


def resolve(repo: Repo = ".", **flags: Unpack[Flags]) -> Plan:
    """Plan for a scanned project, or for anything that `scan` takes.

    Raises NoSolution when no toolchain fits, and InputError for a bad flag or repo.
    """
    return plan_for(gather(repo, Request().updated(flags)))
