"""Old Python code on a new stack: what a repo uses that later releases removed."""

from envsolve.kb.removals import Removed, explain, find, removed_uses
from envsolve.solver.compat.planning import Limit, preferred, table, with_compat

__all__ = [
    "Limit",
    "Removed",
    "explain",
    "find",
    "preferred",
    "removed_uses",
    "table",
    "with_compat",
]
