"""What a repo needs on each generation of GPU."""

from typing import Literal

from msgspec.structs import replace

from envsolve import host, solver
from envsolve.kb import Knowledge
from envsolve.model.errors import NoSolution
from envsolve.model.plan import Compiler, Framework, Gpu, Patch, Toolkit, Torch
from envsolve.model.plan.packages import Deviation
from envsolve.model.request import Request
from envsolve.model.values import Value
from envsolve.planning.inputs import Repo, SolverInputs, gather

Status = Literal["as stated", "moved", "patched", "impossible"]


class Row(Value, frozen=True, kw_only=True):
    """The plan for one GPU in brief, or the conflict that leaves it without one."""

    gpu: str
    sm: int
    family: str
    status: Status
    python: str | None = None
    torch: Torch | None = None
    frameworks: tuple[Framework, ...] = ()
    toolkit: Toolkit | None = None
    compiler: Compiler | None = None
    min_driver: str | None = None
    evidence: Literal["proven", "inferred"] | None = None
    deviations: tuple[Deviation, ...] = ()
    patches: tuple[Patch, ...] = ()
    conflict: tuple[str, ...] = ()
    cards: tuple[str, ...] = ()  # the one that was named, or the best known of the architecture


def matrix(repo: Repo, request: Request) -> tuple[Row, ...]:
    """Plan for each GPU of the flags, or else for each architecture that is sold as a card."""
    inputs = gather(repo, replace(request, gpu=request.gpu or _architectures(request)))
    return tuple(_row(inputs, gpu) for gpu in inputs.target.gpus)


def _architectures(request: Request) -> tuple[str, ...]:
    """Return all but the isolated ones, Jetson's, which need NVIDIA's own builds of torch."""
    platforms = (None, host.platform_named(request.platform))
    known = sorted(Knowledge().architectures.items())
    return tuple(f"sm_{sm}" for sm, a in known if not a.isolated and a.platform in platforms)


def _row(inputs: SolverInputs, gpu: Gpu) -> Row:
    known = inputs.kb.architectures.get(gpu.sm)  # `auto` may find a newer card
    family = known.family if known else "Unknown"
    row = Row(gpu=gpu.name, sm=gpu.sm, family=family, status="impossible")
    cards = known.cards if known and gpu.name == f"sm_{gpu.sm}" else (gpu.name,)
    short = (card.removeprefix("NVIDIA ").removeprefix("GeForce ") for card in cards)
    row = replace(row, cards=tuple(short))
    # As on a machine that has the card, where a setup.py that looks for one needs no patch.
    target = replace(inputs.target, gpus=(gpu,), gpu_visible=True)
    try:
        plan = solver.solve(*inputs._replace(target=target))
    except NoSolution as refusal:
        return replace(row, conflict=refusal.conflict)
    status: Status = "moved" if plan.deviations else "as stated"
    return replace(
        row,
        status="patched" if plan.patches else status,
        python=plan.python,
        torch=plan.torch,
        frameworks=plan.frameworks,
        toolkit=plan.toolkit,
        compiler=plan.compiler,
        min_driver=plan.min_driver,
        evidence=plan.evidence,
        deviations=plan.deviations,
        patches=plan.patches,
    )
