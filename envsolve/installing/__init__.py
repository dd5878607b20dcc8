"""Building what a plan describes: run setup and, where its failure teaches something, try again."""

import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path

from envsolve import api, diagnosis, output
from envsolve.errors import InputError, NoSolution
from envsolve.installing import disk, retry, scripts
from envsolve.plan import Plan
from envsolve.values import Value


class Outcome(Value, frozen=True, kw_only=True):
    ok: bool
    prefix: str
    log: str
    retries: tuple[str, ...] = ()  # what was changed before each further attempt
    findings: tuple[diagnosis.Finding, ...] = ()  # the diagnosis of the last attempt, if it failed


def install(
    folder: Path,
    *,
    prefix: Path | None = None,
    retries: int = 2,
    check_disk: bool = True,
    tell: Callable[[str], None] = lambda line: None,
) -> Outcome:
    """Set up the plan in `folder`. `tell` gets each line of output, progress among them."""
    plan = output.read_plan(folder)
    prefix = (prefix or Path(os.environ.get("ENVSOLVE_PREFIX") or folder / "env")).absolute()
    jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
    if not re.fullmatch(r"[0-9]{1,9}", jobs):  # torch would ignore it, and use every core
        raise InputError(
            f"MAX_JOBS={jobs!r} is not a number", "Set it like MAX_JOBS=4, or unset it."
        )
    if check_disk:
        disk.check_room(plan, prefix)
    if plan.recipe.submodules:
        tell("==> Fetching submodules, and planning again with their code")
        scripts.step(folder, "submodules")
        plan = _plan_again(plan, folder, {})
    env = scripts.prefix_variable(prefix)
    changes: list[str] = []
    while True:
        logs = (folder / "logs" / f"install-{n}.log" for n in itertools.count(1))
        log = next(path for path in logs if not path.exists())
        if scripts.set_up(plan, folder, log, env, tell):
            return Outcome(ok=True, prefix=str(prefix), log=str(log), retries=tuple(changes))
        findings = diagnosis.diagnose(log).findings
        running = int(env.get("MAX_JOBS", jobs))
        change = retry.next_try(findings, plan, running) if len(changes) < retries else None
        try:
            if change and change.limits:
                plan = _plan_again(plan, folder, change.limits)
        except NoSolution:
            change = None
        if change is None:
            return Outcome(
                ok=False,
                prefix=str(prefix),
                log=str(log),
                retries=tuple(changes),
                findings=findings,
            )
        env |= change.env
        changes.append(change.why)
        tell(f"==> Trying again: {change.why}")


def _plan_again(plan: Plan, folder: Path, limits: dict[str, str]) -> Plan:
    """Solve with the plan's own request and further limits, and rewrite its files."""
    plan = api.plan_for(api.gather(api.source_of(plan), plan.request.narrowed(limits)))
    output.emit(plan, folder)
    return plan
