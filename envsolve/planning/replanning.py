"""Planning where a plan may be stored already. It changes only when the user or the repo does."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envsolve import output
from envsolve.model import migrations, private
from envsolve.model.errors import InputError, NoSolution
from envsolve.model.files import unlinked
from envsolve.model.plan import Plan
from envsolve.model.request import Flags, Request
from envsolve.model.stored import NewerFormat
from envsolve.output import added, plans, record
from envsolve.planning.inputs import SolverInputs, gather, needs_of, plan_for, source_of
from envsolve.scanning.source import locate

_PARTS = ("python", "torch", "cuda", "compiler")


class Destination(NamedTuple):
    source: Path  # the repo, or the file in it that was named
    folder: Path  # where its plan goes
    old: Plan | None = None  # the plan that is there
    foreign: str = ""  # the repo of that plan, if it is another one
    damage: InputError | None = None  # why the plan that is there cannot be read

    def request(self, flags: Flags) -> Request:
        return (self.old.request if self.old else Request()).updated(flags)


def place_of(
    target: str | None, out: Path | None, name: str | None, workdir: Path | None = None
) -> Destination:
    """Find the repo, the folder for its plan, and the plan that is there.

    `target` is a written folder or anything that `scan` takes; by default, the nearest repo.
    """
    if target is None:
        target = str(Path() if out else plans.nearest(Path()))
    if not out and record.is_written(Path(target)):
        plan = output.read_plan(target)
        target, out = plan.repo, Path(target)
    root, file = locate(target, workdir or (unlinked(out, "source") if out else Path()))
    folder = plans.named(out or unlinked(root, plans.FOLDER), name)
    private.read(folder)  # a new plan would not mend that file, so its damage is an error
    if not record.is_written(folder):
        return Destination(root / file, folder)
    try:
        old = output.read_plan(folder)
    except NewerFormat:
        raise
    except InputError as error:
        return Destination(root / file, folder, damage=error)
    if Path(old.repo) != root and os.path.exists(old.repo):
        return Destination(root / file, folder, foreign=old.repo)
    if not file and os.path.isfile(root / old.named_file):
        file = old.named_file
    return Destination(root / file, folder, replace(old, repo=str(root)))


def inputs_for(place: Destination, request: Request) -> SolverInputs:
    """Gather the inputs, keeping the stored date: a later commit is no reason for new versions."""
    own = added.read(place.folder, locate(place.source, None)[0])
    inputs = gather(place.source, replace(request, added=own))
    project = inputs.project
    if place.old:
        old = migrations.with_date_basis(place.old, project)
        # A repo that was only just put under git has no date, while its clones seem to have one.
        if old.repo_date or not project.date_basis:
            project = replace(project, date=old.repo_date, date_basis=old.repo_date_basis or "")
    return inputs._replace(project=project)


def refreshed(old: Plan, folder: Path, request: Request | None = None) -> Plan:
    """Bring a stored plan up to the working tree, for the GPUs that it was made for."""
    asked = replace(request or old.request, added=added.read(folder, Path(old.repo)))
    named = replace(asked, gpu=tuple(f"sm_{gpu.sm}" for gpu in old.gpus))
    inputs = inputs_for(Destination(source_of(old), folder, old), named)
    target = replace(inputs.target, gpus=old.gpus, gpu_visible=old.toolchain.gpu_visible)
    inputs = inputs._replace(target=target, request=asked)
    same = asked == old.request and needs_of(inputs.project) == old.scanned
    if (
        same
        and old.recipe.compat.authors
        and set(old.recipe.patched) <= set(inputs.project.builds.hazards)
    ):
        return old
    if asked == old.request and output.locks(folder):
        same = same or migrations.holds_its_packages(old)
    new = _holding_toolchain(old, inputs)
    if not same or new.toolchain.torch != old.toolchain.torch:
        return new
    recipe = replace(
        old.recipe,
        patched=new.recipe.patched,
        jit=new.recipe.jit,
        jit_files=new.recipe.jit_files,
        compat=new.recipe.compat,
    )
    return replace(old, patches=new.patches, recipe=recipe)


def solved(old: Plan | None, inputs: SolverInputs) -> Plan:
    """Plan anew. Newer knowledge alone moves no toolchain, unless the newest is asked for."""
    same = old and (old.request, old.gpus) == (inputs.request, inputs.target.gpus)
    if old and same and old.request.prefer == "faithful":
        return _holding_toolchain(old, inputs)
    return plan_for(inputs)


def _holding_toolchain(old: Plan, inputs: SolverInputs) -> Plan:
    """Plan with the old toolchain, unless the repo or the user now rules it out."""
    limits = {"python": f"=={old.python}.*"}
    if old.torch:
        limits["torch"] = f"=={old.torch.version}"
    if old.toolkit:
        limits["cuda"] = f"=={old.toolkit.version}.*"
    if old.compiler:
        limits["compiler"] = f"=={old.compiler.version}.*"
    free = plan_for(inputs)
    if chosen(free) == chosen(old):
        return free
    with contextlib.suppress(NoSolution):
        held = plan_for(inputs._replace(request=inputs.request.narrowed(limits)))
        allowed = {(d.name, d.stated) for d in (*old.deviations, *free.deviations)}
        if all((d.name, d.stated) in allowed for d in held.deviations if d.name in _PARTS):
            own = [d for d in old.deviations if d.name in _PARTS]
            deviations = (*own, *(d for d in held.deviations if d.name not in _PARTS))
            held = replace(held, request=free.request, flags=free.flags, deviations=deviations)
            return replace(held, reasons=old.reasons, why=migrations.why(old, held.why))
    return free


def chosen(plan: Plan) -> dict[str, str]:
    """Return the toolchain in words, part by part."""
    torch = plan.torch
    return {
        "GPUs": ", ".join(gpu.name for gpu in plan.gpus),
        "python": plan.python,
        "torch": f"{torch.version} for CUDA {torch.cuda} ({torch.source})" if torch else "none",
        "toolkit": plan.toolkit.version if plan.toolkit else "none",
        "compiler": f"{plan.compiler.name} {plan.compiler.version}" if plan.compiler else "none",
    }


def differences(old: Plan, new: Plan) -> Iterator[str]:
    """Yield a line for each part of the plan that changes."""
    before, after = _facts(old), _facts(new)
    yield from (f"{k}: {before[k]} -> {after[k]}" for k in before if before[k] != after[k])
    for (title, was), now in zip(_lists(old).items(), _lists(new).values(), strict=True):
        changes = [*(f"+{x}" for x in sorted(now - was)), *(f"-{x}" for x in sorted(was - now))]
        if changes:
            yield f"{title}: {' '.join(changes)}"


def _facts(plan: Plan) -> dict[str, str]:
    date = str(plan.recipe.packages.as_of)
    return chosen(plan) | {"archs": ";".join(plan.arch_list), "date": date}


def _lists(plan: Plan) -> dict[str, set[str]]:
    packages = plan.recipe.packages
    companions = (companion.requirement for companion in packages.companions)
    return {
        "packages": {*packages.requirements, *packages.conda, *companions},
        "builds": {install.path for install in plan.recipe.installs},
        "patched": {patch.file for patch in plan.patches},
    }
