"""For an sdist that did not build: a later release that need not, or that may."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from envsolve.index.archives import UNREADABLE
from envsolve.index.releases import Releases
from envsolve.kb import Knowledge
from envsolve.model.plan import Plan
from envsolve.model.request import Repair
from envsolve.model.requirements import name_of, spec_of
from envsolve.solver.packages.requirements import companion_named


def repairs(plan: Plan, prefix: Path) -> Iterator[Repair]:
    """The nearest with a wheel, else the newest. The knowledge and the user choose for theirs."""
    releases = Releases(plan)
    added = set(map(name_of, plan.request.added))
    for companion in (
        () if plan.request.strict or plan.recipe.offline else plan.recipe.packages.companions
    ):
        name, version = companion.name, companion.source and spec_of(companion.source.pinned)
        failed = (prefix / "envsolve/companions" / f"{name}.failed").exists()
        if not (failed and version) or name in added or companion_named(name, Knowledge()):
            continue
        with contextlib.suppress(*UNREADABLE):
            later = [r for r in releases.of(name) if r.version > Version(version.lstrip("="))]
            wheels = [r for r in later if r.is_wheel]
            for release in wheels[:1] or later[-1:]:
                has = "has a wheel" if wheels else "is the newest"
                why = f"{name}{version} did not build, and {release.version} {has}"
                yield Repair(f"{name}=={release.version}", why)
