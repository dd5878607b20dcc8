"""Planning around a source that fails, or that gives something which does not work."""

from collections.abc import Iterator

from envsolve.index.reach import SILENT
from envsolve.model import outages
from envsolve.model.failures import Failure
from envsolve.model.outages import Outage
from envsolve.planning.survey import Survey, ways_around
from envsolve.repair.repairers.case import Case

_OF_THE_MACHINE = ("disk-full", "out-of-memory")


def route_around(failure: Failure, case: Case) -> Iterator[Outage]:
    if any(found.name in _OF_THE_MACHINE for found in case.failures):
        return
    if failure.kind == "unbuilt":
        yield from _of_companion(failure.name, case)
    elif failure.kind == "stopped" and failure.name:
        yield from _of_toolchain(failure, case)


def _of_companion(name: str, case: Case) -> Iterator[Outage]:
    for one in case.plan.recipe.packages.companions:
        if one.name == name and one.wheel and one.find_links:
            yield outages.at(one.find_links, f"its wheel of {name} cannot be used here", one.name)


def _of_toolchain(failure: Failure, case: Case) -> Iterator[Outage]:
    """Its name is what setup was at: `conda`, `torch`, or the check of the `toolchain`."""
    step = failure.name
    torch, toolkit, survey = case.plan.torch, case.plan.toolkit, Survey(case.plan, case.releases)
    if step == "torch" and torch:
        if torch.source == "pytorch" or survey.mirror_lacks_torch():
            yield from ways_around(torch, "it could not be installed")
    elif step == "conda":
        if not survey.has_conda_forge():
            yield Outage("conda-forge", SILENT)
        for part in (toolkit, torch):
            if part and part.source in ("nvidia", "conda-forge"):
                yield from ways_around(part, "conda could not make the environment")
    elif step == "toolchain":
        checks = set(failure.detail.partition(": ")[2].split(", "))
        if torch and torch.source != "pypi" and "torch" in checks:
            yield from ways_around(torch, "its torch fails its check")
        elif toolkit and checks.isdisjoint(("torch", "compiler")):
            yield from ways_around(toolkit, "its toolkit fails its check")
