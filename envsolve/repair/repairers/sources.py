"""Planning around a source that fails."""

from collections.abc import Iterator

from envsolve.model.failures import Failure, WithoutSources
from envsolve.model.plan import Toolkit, Torch
from envsolve.model.values import Origin
from envsolve.repair.repairers.case import Case

_MAKERS: tuple[Origin, ...] = ("pytorch", "nvidia")  # PyPI and conda-forge can often stand in


def route_around(failure: Failure, case: Case) -> Iterator[WithoutSources]:
    """Do without the source of a torch that cannot be had, or of a toolkit that does not work."""
    plan = case.plan
    if failure.kind != "stopped" or any(f.name == "disk-full" for f in case.failures):
        return
    part: Torch | Toolkit | None = None
    if failure.stage == "packages" and failure.detail.startswith("torch could not be installed"):
        part = plan.torch
    elif failure.stage == "environment" or failure.detail.startswith("verification failed"):
        part = plan.toolkit
    if part and part.source in _MAKERS:
        what = "torch" if part is plan.torch else "the toolkit"
        why = f"setup fails with {what} from {part.source}"
        # A network that lacks one mostly lacks the other, and each try costs gigabytes.
        both = tuple(source for source in _MAKERS if source in plan.request.sources)
        yield from (WithoutSources(names, why) for names in dict.fromkeys((both, (part.source,))))
