"""Repairers for a build that failed: fewer jobs, or newer code of a dependency."""

from collections.abc import Iterator
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.model.failures import BuildVariable, Extra, Failure, NewerCommit
from envsolve.model.plan.packages import Source
from envsolve.model.request import Repair
from envsolve.model.requirements import name_of, spec_of
from envsolve.model.versions import exact, parse
from envsolve.repair.repairers.case import Case, user_of
from envsolve.solver.packages.requirements import companion_named

_OF_THE_MACHINE = ("out-of-memory", "disk-full", "network")  # no other code would fare better


def fewer_jobs(failure: Failure, case: Case) -> Iterator[BuildVariable]:
    if (failure.kind, failure.name) == ("diagnosed", "out-of-memory"):
        jobs = case.attempt.jobs()
        while jobs > 1:
            why = f"the compiler ran out of memory with {jobs} jobs"
            jobs //= 2
            yield BuildVariable("MAX_JOBS", str(jobs), why)


def add_left_out(failure: Failure, case: Case) -> Iterator[Extra]:
    """For a module that a script cannot do without, yield the build that seemed optional."""
    if not failure.fatal or failure.kind not in ("missing-module", "missing-name"):
        return
    wanted = ".".join(filter(None, (failure.module, failure.name)))
    # A name is missing from a module that is there, so only its whole path tells the owner.
    parts = set(wanted.split(".")) if failure.kind == "missing-module" else set()
    for item in case.plan.left_out:
        gives_it = any(m in parts or f".{wanted}".endswith(f".{m}") for m in item.modules)
        if gives_it and item.cause == "optional" and Path(case.plan.repo, item.name).exists():
            yield Extra(item.name, f"{user_of(failure)} needs {wanted}")


def later_release(failure: Failure, case: Case) -> Iterator[Repair]:
    """For an sdist, yield the nearest later release with a wheel, else the newest."""
    name, source = failure.name, _unbuilt_source(failure, case)
    version = exact(spec_of(source.pinned)) if source else ""
    # The user and the knowledge choose the releases of their packages.
    is_chosen = name in map(name_of, case.plan.request.added) or companion_named(name, Knowledge())
    if not version or is_chosen or case.plan.recipe.offline:
        return
    later = [release for release in case.releases.of(name) if release.version > parse(version)]
    wheels = [release for release in later if release.is_wheel]
    for release in wheels[:1] or later[-1:]:
        has = "has a wheel" if wheels else "is the newest"
        why = f"{name}=={version} did not build, and {release.version} {has}"
        yield Repair(f"{name}=={release.version}", why)


def newer_commit(failure: Failure, case: Case) -> Iterator[NewerCommit]:
    """For a git dependency, give up a commit that was only chosen by date."""
    source = _unbuilt_source(failure, case)
    if source and source.dated:
        why = f"{failure.name} did not build as of the repo's date"
        yield NewerCommit(failure.name, source.commit, why)


def _unbuilt_source(failure: Failure, case: Case) -> Source | None:
    """Return the source of the dependency that did not build, if other code may replace it."""
    blameless = any(finding.cause in _OF_THE_MACHINE for finding in case.attempt.findings)
    if failure.kind != "unbuilt" or blameless or case.plan.request.strict:
        return None
    companions = case.plan.recipe.packages.companions
    return next(
        (one.source for one in companions if one.name == failure.name and not one.wheel), None
    )
