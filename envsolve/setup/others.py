"""Patching, building and checking the further repos of `--with`, in the plan's environment."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from envsolve.model import others
from envsolve.model.errors import EnvsolveError
from envsolve.model.report import Report
from envsolve.setup.context import Setup


def setups(setup: Setup) -> list[Setup]:
    found = []
    for plan, folder in others.each(setup.plan, setup.folder):
        if not Path(plan.repo).is_dir():
            raise EnvsolveError(
                f"{plan.repo}, which the plan shares its environment with, is not there",
                "Put it there, or run `envsolve install --with` with its folder or URL.",
            )
        found.append(Setup(plan, folder, setup.prefix, setup.variables))
    return found


def joined(main: Report, other: Report, way: str, repo: Path) -> Report:
    """Return one report on both. `way` leads from the main repo to the other, which is `repo`."""
    problems = (
        replace(p, entry=p.entry and f"{way}/{p.entry}", file=p.file and str(repo / p.file))
        for p in other.problems
    )
    # Code that could not be checked is no fault, while there is other code that could.
    is_ready = other.ready or (other.ok and not other.summary.startswith("Not ready"))
    ready = is_ready and (main.ready or (other.ready and main.summary.startswith("Not verified")))
    summary, there = main.summary, f"cd {shlex.quote(way)} && "
    if not is_ready:
        before = f"{main.summary} " if main.summary.startswith("Not ready") else ""
        summary = before + other.summary.replace("Not ready:", f"Not ready, in {way}:")
    return replace(
        main,
        ok=main.ok and other.ok,
        ready=ready,
        summary="Ready." if ready else summary,
        checks=tuple(dict.fromkeys((*main.checks, *other.checks))),
        starts=(*main.starts, *(replace(s, entry=f"{way}/{s.entry}") for s in other.starts)),
        trials=(*main.trials, *(replace(t, command=there + t.command) for t in other.trials)),
        problems=tuple(dict.fromkeys((*main.problems, *problems))),
    )
