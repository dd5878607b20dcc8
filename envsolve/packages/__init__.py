"""Everything that pip installs besides torch: companions, dates, and pins that must bend."""

from envsolve.packages.planner import Chosen, PackagePlanner

__all__ = [
    "Chosen",
    "PackagePlanner",
]
