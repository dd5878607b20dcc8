"""The paper's own scripts, what their imports reach, and so what is required."""

from envsolve.scanning.reach.modules import Modules, is_under
from envsolve.scanning.reach.selection import Selection

__all__ = ["Modules", "Selection", "is_under"]
