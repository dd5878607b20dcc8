"""The verdict on an environment, from all of its checks."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from envsolve.model import events
from envsolve.model.failures import Failure
from envsolve.model.project.reach import LeftOut
from envsolve.model.report import Check, Report, StartCheck
from envsolve.model.trials import Trial
from envsolve.probe.files import write_atomic
from envsolve.setup import packages
from envsolve.setup.asked import LABEL
from envsolve.setup.causes import FLAGS, Causes, uninstalled
from envsolve.setup.consistency import Installed
from envsolve.setup.context import Setup
from envsolve.setup.starts import StartResult


def show(checks: Iterable[Check | StartCheck | Trial]) -> None:
    for check in checks:
        events.note(f"  {check}")


def save(setup: Setup, report: Report) -> None:
    write_atomic(setup.state / "report.json", msgspec.json.format(msgspec.json.encode(report)))


def conclude(
    setup: Setup, checks: Sequence[Check], results: list[StartResult], unbuilt: Sequence[LeftOut]
) -> Report:
    """Judge, and save the report. `unbuilt` is what a flag of this run left out."""
    present = Installed(setup.plan, setup.sites, setup.state)
    left_out = [*_still_absent(setup, present), *unbuilt]
    failures = present.failures()
    broken = "; ".join(found.detail for found in failures if found.fatal)
    checks = [*checks, Check("packages", not broken, broken or "no conflict was found")]
    results = list(map(Causes(setup, present, left_out).added_to, results))
    side = _broken_side_scripts(setup, results)
    for result in results:
        for found in result.problems:
            failures.append(replace(found, fatal=False) if found.entry in side else found)
    starts = tuple(_as_check(result) for result in results if result.entry)
    resolved = packages.recorded(setup.state)
    _warn(setup, failures, side, resolved, has_entry=bool(starts or setup.plan.others))

    fatal = [found for found in failures if found.fatal and found.entry]
    faults = _faults(checks, fatal, left_out)
    shortfalls = faults or _choices(fatal, left_out)
    doubt = f"Not ready: {'; '.join(shortfalls)}." if shortfalls else _unverified(checks, results)
    report = Report(
        ok=not faults,
        ready=not doubt,
        summary=doubt or "Ready.",
        digest=setup.plan.digest,
        folder=str(setup.folder),
        checks=tuple(checks),
        starts=starts,
        problems=tuple(failures),
        relaxed=resolved.deviations,
        not_installed=resolved.left_out,
    )
    save(setup, report)
    return report


def _warn(
    setup: Setup,
    failures: Sequence[Failure],
    side: Sequence[str],
    resolved: packages.Record,
    *,
    has_entry: bool,
) -> None:
    for text in dict.fromkeys(str(found) for found in failures if not found.fatal):
        events.warn(text)
    for entry in side:
        events.warn(f"{entry} cannot start, but the docs do not run it; --entry insists on it")
    if not has_entry:
        events.warn("no script was checked, as the plan has no entry; --entry PATH names one")
    if absent := uninstalled(setup):
        events.warn(f"not installed: {', '.join(absent)}")
    for change in resolved.deviations:
        events.detail(f"note: {change.name} {change.stated} -> {change.chosen}: {change.why}")
    for name in resolved.left_out:
        events.warn(f"{name} could not be installed; no entry imports it")


def _faults(
    checks: Sequence[Check], fatal: Sequence[Failure], left_out: Sequence[LeftOut]
) -> list[str]:
    """What is wrong through no choice of the user's."""
    faults = []
    if failed := [check.name for check in checks if not check.ok]:
        faults.append(f"verification failed: {', '.join(failed)}")
    if stopped := dict.fromkeys(found.entry for found in fatal if not found.excused):
        imports = [entry for entry in stopped if entry.startswith(LABEL)]
        faults += (f"{entry.removeprefix(LABEL)} does not import" for entry in imports)
        if scripts := [entry for entry in stopped if entry not in imports]:
            faults.append(f"{', '.join(scripts)} cannot start")
    for item in left_out:
        if stopped and item.cause == "manual":
            events.note(f"note: setup did not run {item.name}  ({item.why})")
        if item.required and item.cause not in FLAGS:
            faults.append(f"{item.name} is missing: {item.why}")
    return faults


def _choices(fatal: Sequence[Failure], left_out: Sequence[LeftOut]) -> list[str]:
    """What the user's flags keep from the entries."""
    choices = []
    for flag in FLAGS:
        names = [item.name for item in left_out if item.required and item.cause == flag]
        names = names or [found.module for found in fatal if found.excused == flag]
        if names:
            choices.append(f"--{flag} leaves out {', '.join(dict.fromkeys(names))}")
    return choices


def _still_absent(setup: Setup, present: Installed) -> Iterator[LeftOut]:
    """What the plan could not get may have come with another package, as Triton does with torch."""
    for item in setup.plan.left_out:
        holder = present.provider(item.name.replace("-", "_"))  # it may go by another name
        have = present.distributions.get(item.name) or present.distributions.get(holder)
        if have and item.required and item.cause in ("sources", "unavailable"):
            where = f"{item.name} {have.version} is installed from elsewhere"
            events.detail(f"note: {where}; {item.why}")
        else:
            yield item


def _as_check(result: StartResult) -> StartCheck:
    stops = "; ".join(str(found) for found in result.problems if found.fatal)
    return StartCheck(result.entry, not stops, stops or result.reached)


def _broken_side_scripts(setup: Setup, results: Sequence[StartResult]) -> list[str]:
    """Those that were only guessed to be entries, and fail in the repo's own code."""
    side = {start.entry for start in setup.recipe.starts if start.side}
    stops = {r.entry: [found for found in r.problems if found.fatal] for r in results}
    if all(stops[entry] for entry in stops.keys() - side or stops):  # no main entry starts
        return []
    return [
        entry
        for entry, failures in stops.items()
        if entry in side and failures and not any(f.importer or f.excused for f in failures)
    ]


def _unverified(checks: Sequence[Check], results: Sequence[StartResult]) -> str:
    """The last line, where no script was started and what was checked in its place falls short."""
    advice = "Name a script or a notebook with --entry."
    for result in results:
        for found in result.problems:
            if result.modules and found.traceback:  # not a name that was only looked up
                return f"Not verified: there is no entry, and a module fails: {found}. {advice}"
    built = any(check.name.startswith("import ") for check in checks)
    if not (built or any(result.entry or result.modules for result in results)):
        return f"Not verified: the packages are in, but there is no code to start. {advice}"
    return ""
