"""Reading the dependencies that are built from source, which `resolve` cannot: it is offline."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model import events, private
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import text_of
from envsolve.model.plan import Plan
from envsolve.model.request import Request
from envsolve.model.requirements import name_of
from envsolve.output.plans import with_sources

_ROUNDS = 6  # each finds the dependencies of the last
_THREADS = 8


def read_sources(
    plan: Plan, folder: Path, solve: Callable[[Request], Plan], *, upgrade: bool = False
) -> Plan:
    """Return the plan with each such source pinned, and with its patches, builds and requirements.

    What cannot be fetched stays as it was planned, with a warning. Locks in `folder` stay valid,
    unless `upgrade` is set.
    """
    if plan.sources_read:
        return plan
    from concurrent.futures import ThreadPoolExecutor

    from envsolve.locking.locks import companion_pins
    from envsolve.planning.fetching.reader import Fetched, SourceReader

    text = "" if upgrade else text_of(folder / "companions.lock")
    text = private.reveal(text, Path(plan.repo), private.read(folder))
    reader = SourceReader(plan, companion_pins(text), Knowledge())
    locked = plan.digest in text
    failed: dict[str, str] = {}

    def attempt(line: str, read: Callable[[], Fetched]) -> Fetched:
        try:
            return Fetched() if line in failed else read()
        except EnvsolveError as error:
            failed[line] = str(error).partition("\n")[0]
            return Fetched()

    if any(not companion.wheel for companion in plan.recipe.packages.companions):
        events.step("Reading the dependencies that are built from source")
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
        request = request.without(*(one.outage for one in fetched.values() if one.outage))
        if locked or request == plan.request or turn == _ROUNDS - 1:
            break
        plan = solve(request)
    unread = [line for line in jobs if line in failed]
    for why in dict.fromkeys(map(failed.get, unread[:3])):
        names = ", ".join(name_of(line) for line in unread if failed[line] == why)
        events.warn(f"not read, so left to setup as it is: {names}: {why}")
    sources = {line: one.source for line, one in fetched.items()}
    return replace(with_sources(plan, sources), sources_read=not unread)
