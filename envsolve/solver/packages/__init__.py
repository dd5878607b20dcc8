"""Everything that pip installs besides torch: companions, dates, and pins that must be relaxed."""

from envsolve.solver.packages.planner import Chosen, PackagePlanner

__all__ = [
    "Chosen",
    "PackagePlanner",
]
