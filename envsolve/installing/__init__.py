"""Making and keeping the environment of a plan. `installer` holds envsolve's one loop."""

from envsolve.installing.environment import environment_of

__all__ = ["environment_of"]
