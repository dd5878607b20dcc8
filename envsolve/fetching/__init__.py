"""Reading the dependencies that are built from source, which `resolve` cannot: it is offline."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envsolve.errors import EnvsolveError
from envsolve.files import decode
from envsolve.plan import Plan
from envsolve.plan.companions import Source
from envsolve.request import Request
from envsolve.steps import private
from envsolve.steps.pins import name_of
from envsolve.steps.tools import Failure

__all__ = ["kept", "moved_on", "patch_files", "read_sources"]

_ROUNDS = 6  # each finds the dependencies of the last
_THREADS = 8


def read_sources(
    plan: Plan, folder: Path, solve: Callable[[Request], Plan], tell: Callable[[str], None]
) -> Plan:
    """The plan with each such source pinned, and with its patches, builds and requirements.

    What cannot be fetched is told and stays as it was planned. Locks in `folder` stay valid.
    """
    if plan.sources_read:
        return plan
    from concurrent.futures import ThreadPoolExecutor

    from envsolve.fetching.reader import Fetched, Reader

    lock = folder / "companions.lock"
    text = decode(lock.read_bytes()) if lock.is_file() else ""
    text = private.reveal(text, Path(plan.repo), private.read(folder))
    reader = Reader(plan, dict(re.findall(r"(?m)^# asked: (.+?)\r?\n(.+?)\r?$", text)), tell)
    locked = plan.digest in text
    failed: dict[str, str] = {}

    def attempt(line: str, read: Callable[[], Fetched]) -> Fetched:
        try:
            return Fetched() if line in failed else read()
        except (EnvsolveError, Failure) as error:
            failed[line] = str(error).partition("\n")[0]
            return Fetched()

    if any(not companion.wheel for companion in plan.recipe.packages.companions):
        tell("==> Reading the dependencies that are built from source")
    for turn in range(_ROUNDS):
        packages = plan.recipe.packages
        jobs = {c.requirement: partial(reader.companion, c, plan) for c in packages.companions}
        plain = () if locked or plan.recipe.offline else packages.requirements
        jobs |= {line: partial(reader.plain, line, plan) for line in plain}
        with ThreadPoolExecutor(_THREADS) as pool:
            fetched = dict(zip(jobs, pool.map(attempt, jobs, jobs.values()), strict=True))
        new = [one.reading for one in fetched.values() if one.reading]
        readings = {(r.name, r.url, r.version): r for r in (*plan.request.readings, *new)}
        request = replace(plan.request, readings=tuple(readings.values()))
        if locked or request == plan.request or turn == _ROUNDS - 1:
            break
        plan = solve(request)
    unread = [line for line in jobs if line in failed]
    for why in dict.fromkeys(map(failed.get, unread[:3])):
        names = ", ".join(name_of(line) for line in unread if failed[line] == why)
        tell(f"warning: not read, so left to setup as it is: {names}: {why}")
    sources = {line: one.source for line, one in fetched.items()}
    return replace(_with_sources(plan, sources), sources_read=not unread)


def _with_sources(plan: Plan, sources: dict[str, Source | None]) -> Plan:
    packages = plan.recipe.packages
    companions = tuple(
        replace(c, source=sources.get(c.requirement) or c.source) for c in packages.companions
    )
    return replace(
        plan, recipe=replace(plan.recipe, packages=replace(packages, companions=companions))
    )


def kept(plan: Plan, old: Plan) -> Plan:
    """`plan` with what `install` stored in `old`, for each companion that is planned as it was."""
    if plan.sources_read or replace(plan.toolchain, driver="") != replace(old.toolchain, driver=""):
        return plan
    planned = {replace(c, source=None) for c in plan.recipe.packages.companions if not c.source}
    same = [c for c in old.recipe.packages.companions if replace(c, source=None) in planned]
    plan = _with_sources(plan, {c.requirement: c.source for c in same})
    unchanged = plan.recipe.packages == old.recipe.packages
    unchanged &= plan.request.readings == old.request.readings
    return replace(plan, sources_read=old.sources_read and unchanged)


def moved_on(plan: Plan, prefix: Path) -> tuple[Request, str] | None:
    """After a failed setup: the request for newer code of a git dependency that did not build.

    Only a commit that was chosen by date gives way, and only once. The text says what changes.
    """
    failed = {
        c.name: c.source.commit
        for c in plan.recipe.packages.companions
        if c.source
        and c.source.dated
        and (prefix / "envsolve/companions" / f"{c.name}.failed").exists()
    }
    readings = tuple(
        replace(r, unbuilt=failed.get(r.name, r.unbuilt)) for r in plan.request.readings
    )
    if plan.request.strict or readings == plan.request.readings:
        return None
    why = f"{', '.join(failed)} did not build as of the repo's date, so newer code is taken"
    return replace(plan.request, readings=readings), why


def patch_files(plan: Plan) -> dict[str, bytes]:
    """The dependencies' patches, by their path in the written folder."""
    return {
        f"companions/{companion.name}/{name}": diff.encode("latin-1")
        for companion in plan.recipe.packages.companions
        for name, diff in (companion.source.patches if companion.source else ())
    }
