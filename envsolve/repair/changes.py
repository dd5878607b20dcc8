"""Applying each kind of change, and checking that it took effect and that it helped."""

from collections.abc import Iterable
from typing import assert_never, get_args

from msgspec.structs import replace

from envsolve.model.failures import (
    BuildVariable,
    Change,
    Extra,
    Failure,
    NewerCommit,
    Stage,
    ToolchainLimit,
)
from envsolve.model.outages import Outage
from envsolve.model.plan import Plan
from envsolve.model.request import Repair, Request
from envsolve.model.requirements import name_of, spec_for, spec_of
from envsolve.model.versions import overlap, rules_out
from envsolve.planning.detours import why_not_around
from envsolve.repair.attempts import Attempt

_STAGES = get_args(Stage)


def subject(change: Change) -> str:
    """Return what it changes. One attempt makes at most one change to each subject."""
    if isinstance(change, Repair):
        name = name_of(change.requirement)
        return f"conda {name}" if change.conda else name
    if isinstance(change, Outage) and change.is_address:
        return change.part or change.source
    return "the toolchain" if isinstance(change, ToolchainLimit | Outage) else change.name


def moves_toolchain(change: Change) -> bool:
    return subject(change) == "the toolchain"


def label(change: Change) -> str:
    """Return a short name for it. Two changes with the same label are the same change."""
    match change:
        case Repair():
            return f"conda's {change.requirement}" if change.conda else change.requirement
        case ToolchainLimit():
            return ", ".join(part + spec for part, spec in change.specs)
        case NewerCommit():
            return f"code of {change.name} after {change.unbuilt[:12]}"
        case BuildVariable():
            return f"{change.name}={change.value}"
        case Extra():
            return f"--extra {change.name}"
        case Outage():
            return change.label
        case _:
            assert_never(change)


def explained(change: Change) -> str:
    return f"with {label(change)}, as {change.why}"


def applied(changes: Iterable[Change], request: Request) -> tuple[Request, dict[str, str]]:
    """Return the request with these changes, and the variables that they set."""
    variables = {}
    for change in changes:
        match change:
            case Repair():
                others = [old for old in request.repairs if subject(old) != subject(change)]
                request = replace(request, repairs=(*others, change))
            case ToolchainLimit():
                request = request.narrowed(dict(change.specs))
            case NewerCommit():
                readings = tuple(
                    replace(old, unbuilt=change.unbuilt) if old.name == change.name else old
                    for old in request.readings
                )
                request = replace(request, readings=readings)
            case BuildVariable():
                variables[change.name] = change.value
            case Extra():
                request = replace(request, extra=(*request.extra, change.name))
            case Outage():
                request = request.without(change)
            case _:
                assert_never(change)
    return request, variables


def toolchain_versions(plan: Plan) -> dict[str, str]:
    """Return the version of each part that a limit may name. It is empty for an unused one."""
    tools = plan.toolchain
    compiler = tools.gcc or tools.msvc
    return {"python": tools.python, "torch": tools.torch, "cuda": tools.cuda, "compiler": compiler}


def no_effect_on_plan(change: Change, before: Attempt, plan: Plan) -> str:
    """Return why the new plan does not differ as the change asks; nothing if it does."""
    match change:
        case Repair(conda=True):
            if plan.recipe.conda == before.plan.recipe.conda:
                return "the plan's conda packages stay as they were"
        case Repair():
            return _unplanned(change.requirement, before, plan)
        case ToolchainLimit():
            versions = toolchain_versions(plan)
            if versions == toolchain_versions(before.plan):
                return "the solver chooses the same toolchain"
            for part, spec in change.specs:
                if rules_out(spec, versions[part]):
                    return f"the solver chooses {part} {versions[part]}"
        case NewerCommit():
            sources = (c.source for c in plan.recipe.packages.companions if c.name == change.name)
            if any(source and source.commit == change.unbuilt for source in sources):
                return "the plan still has that commit"
        case Extra():
            if any(item.name == change.name for item in plan.left_out):
                return "the plan still leaves it out"
        case Outage():
            return why_not_around(change, before.plan, plan)
        case BuildVariable():
            pass
        case _:
            assert_never(change)
    return ""


def _unplanned(requirement: str, before: Attempt, plan: Plan) -> str:
    name, spec = name_of(requirement), spec_of(requirement)
    for item in plan.left_out:
        if item.name == name and item.cause != "optional":
            return f"the plan leaves {name} out: {item.why}"
    held = spec_for(name, _lines(plan))
    if not overlap(spec, held):
        return f"the plan holds {name} to {held}"
    have = before.installed().distributions.get(name)
    if have and requirement == name + spec and not rules_out(spec, have.version):
        return f"{name} {have.version} is installed already"
    # The solver may take it under another name, as cupy-cuda12x for cupy.
    asked = {name_of(repair.requirement) for repair in plan.request.repairs}
    if name not in _names(plan) and _names(plan) <= _names(before.plan) | asked:
        return f"the plan does not take {name}"
    if plan.recipe.digest() == before.plan.recipe.digest():
        return "the plan's packages stay as they were"
    return ""


def _lines(plan: Plan) -> list[str]:
    packages = plan.recipe.packages
    companions = [companion.requirement for companion in packages.companions]
    return [*plan.recipe.torch, *packages.requirements, *companions]


def _names(plan: Plan) -> set[str]:
    return set(map(name_of, (*_lines(plan), *plan.recipe.conda)))


def no_effect_on_setup(change: Change, after: Attempt) -> str:
    """Return why the environment or the build did not get what the plan has; nothing if it did."""
    match change:
        case Repair(conda=True):
            name = name_of(change.requirement)
            records = after.environment.real.glob("conda-meta/*-*-*.json")
            present = {name_of(record.stem.rsplit("-", 2)[0]) for record in records}
            if _is_past("environment", after) and name not in present:
                return f"conda did not install {name}"
        case Repair():
            return _not_installed(change.requirement, after)
        case BuildVariable(name="MAX_JOBS"):
            if after.stage == "build" and after.jobs() > int(change.value):
                return f"a build sets MAX_JOBS={after.jobs()} for itself"
    return ""


def _not_installed(requirement: str, after: Attempt) -> str:
    name, packages = name_of(requirement), after.plan.recipe.packages
    is_built = any(companion.name == name for companion in packages.companions)
    if not _is_past("build" if is_built else "packages", after):
        return ""
    have = after.installed().distributions.get(name)
    if have and rules_out(spec_of(requirement), have.version):
        return f"setup installed {name} {have.version}"
    # The plan may have put another package in its place, and the name before a URL may be a guess.
    if not have and name in map(name_of, _lines(after.plan)) and " @ " not in requirement:
        return f"setup did not install {name}"
    return ""


def _is_past(stage: Stage, attempt: Attempt) -> bool:
    return _STAGES.index(attempt.stage) > _STAGES.index(stage)


def setback(before: Attempt, after: Attempt) -> str:
    """Return how the later attempt is worse than the earlier; nothing if it is not."""
    if _is_past(after.stage, before) and after.failures:
        return f"setup then stops at its {after.stage} stage: {after.failures[0].detail}"
    if before.report.ok > after.report.ok or before.report.ready > after.report.ready:
        return f"it makes things worse. {after.report.summary}"
    started, starts = ({s.entry for s in each.report.starts if s.ok} for each in (before, after))
    if after.report.starts and starts < started:
        return f"{min(started - starts)} then no longer starts, and nothing else begins to"
    return ""


def remains(failure: Failure, after: Attempt) -> bool:
    """Tell whether an attempt still has that failure, at whatever line or version."""

    def essence(one: Failure) -> tuple[str, ...]:
        what = one.module or one.requirement or one.detail
        return one.stage, one.kind, what, one.name, one.importer or one.file

    return essence(failure) in map(essence, after.failures)
