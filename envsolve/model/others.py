"""The further repos of `--with`. They share the plan's environment, and each has its own builds."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from envsolve.model.plan import Plan

FOLDER = "with"


def each(plan: Plan, folder: Path) -> list[tuple[Plan, Path]]:
    """Return the plan of each, with the folder that holds its patches."""
    found = []
    for number, other in enumerate(plan.others, 1):
        repo = os.path.normpath(os.path.join(plan.repo, other.repo))
        name = re.sub(r"[^\w.+-]", "_", Path(other.repo).name, flags=re.ASCII)
        found.append((replace(other, repo=repo), folder / FOLDER / f"{number}-{name}"))
    return found
