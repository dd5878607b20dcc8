"""The versions on which a repo's code runs as it is written."""

import datetime

from envsolve.kb import Knowledge
from envsolve.kb.removals import removed_uses
from envsolve.model.project import Project
from envsolve.model.values import Value
from envsolve.model.versions import parse
from envsolve.solver.compat.authors import STILL_IN_USE


class Preference(Value, frozen=True):
    package: str
    spec: str
    why: str
    restored: bool  # whether the code runs beyond the limit all the same


def preferred(project: Project, kb: Knowledge) -> tuple[Preference, ...]:
    """Return the limits within which the repo's code needs no change, loosest first."""
    limits: dict[tuple[str, str], Preference] = {}
    for removed, evidence in sorted(removed_uses(project, kb), key=lambda use: use[0].restored):
        patience = datetime.timedelta(0) if removed.changed else STILL_IN_USE
        if project.date and project.date > removed.date + patience:
            continue  # the authors had the release, so that line did not stop them
        package, version = removed.package, removed.version
        why = f"{evidence} uses {removed.name}, which {package} {version} removed"
        if package == "torchvision":
            package, version = "torch", torch_beside(version, kb)
        limits.setdefault(
            (package, version), Preference(package, f"<{version}", why, removed.restored)
        )
    return tuple(limits[key] for key in sorted(limits, key=lambda k: parse(k[1]), reverse=True))


def torch_beside(torchvision: str, kb: Knowledge) -> str:
    """Return the first torch with that torchvision or a later one; else one past the last."""
    paired = [t for t in kb.torches.values() if t.torchvision]
    later = (t.version for t in paired if parse(t.torchvision) >= parse(torchvision))
    beyond = str(max(map(parse, kb.torches)).major + 1)
    return min(later, key=parse, default=beyond).removesuffix(".0")
