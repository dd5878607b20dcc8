"""Whether there is room for an environment, asked before anything is downloaded."""

import shutil

from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.setup.environment import Environment

# Rounded up from the scoreboard's environments, with the archives that conda keeps.
_TORCH_GB = 7
_TOOLCHAIN_GB = 3
_BUILD_GB = 1


def needed_gb(plan: Plan, environment: Environment, *, anew: bool = False) -> int:
    if (not anew and environment.finished) or plan.torch.source == "system":
        return _BUILD_GB
    return _BUILD_GB + _TORCH_GB + (_TOOLCHAIN_GB if plan.compiler else 0)


def check_room(plan: Plan, environment: Environment, *, anew: bool = False) -> None:
    prefix = environment.real
    place = next(path for path in (prefix, *prefix.absolute().parents) if path.exists())
    free, needed = shutil.disk_usage(place).free / 2**30, needed_gb(plan, environment, anew=anew)
    if free < needed:
        raise EnvsolveError(
            f"the environment needs about {needed} GB, and {place} has {free:.1f} GB free",
            "Free some space or pass --prefix on another disk; --no-disk-check tries anyway.",
        )
