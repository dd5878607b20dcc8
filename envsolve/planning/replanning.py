"""Planning where a plan may be stored already. It changes only when the user or the repo does."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envsolve import output
from envsolve.model import migrations, others, private
from envsolve.model.errors import InputError, NoSolution
from envsolve.model.files import unlinked
from envsolve.model.plan import Plan
from envsolve.model.project import Project
from envsolve.model.request import Flags, Request
from envsolve.model.requirements import name_of
from envsolve.model.stored import NewerFormat
from envsolve.output import added, plans, record
from envsolve.planning import joining
from envsolve.planning.inputs import SolverInputs, gather, limits_of, needs_of, plan_for, source_of
from envsolve.scanning.source import locate

_PARTS = ("python", "torch", "cuda", "compiler")
_AGE = ("as_of", "prefer")  # the flags that say how old the packages are to be
_KEPT = "the stored plan has it, and it serves this GPU too; --fresh chooses anew"


class Destination(NamedTuple):
    source: Path  # the repo, or the file in it that was named
    folder: Path  # where its plan goes
    old: Plan | None = None  # the plan that is there
    foreign: str = ""  # the repo of that plan, if it is another one
    damage: InputError | None = None  # why the plan that is there cannot be read
    clones: Path | None = None  # where `--with URL` is cloned, if not in `folder`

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
    request = added.into(request, place.folder, locate(place.source, None)[0])
    inputs = gather(place.source, request, place.clones or unlinked(place.folder, "source"))
    if place.old is None:
        return inputs
    stored = {plan.repo: plan for plan, _ in others.each(place.old, place.folder)}
    main, *rest = joining.parts_of(inputs.project)
    parts = [_dated(main, place.old), *(_dated(part, stored.get(part.root)) for part in rest)]
    return inputs._replace(project=joining.joined(parts))


def _dated(project: Project, stored: Plan | None) -> Project:
    old = stored and migrations.with_date_basis(stored, project)
    # A repo that was only just put under git has no date, while its clones seem to have one.
    if old and (old.repo_date or not project.date_basis):
        return replace(project, date=old.repo_date, date_basis=old.repo_date_basis or "")
    return project


def refreshed(old: Plan, folder: Path, request: Request | None = None) -> Plan:
    """Bring a stored plan up to the working tree, for the GPUs that it was made for."""
    asked = added.into(request or old.request, folder, Path(old.repo))
    named = replace(asked, gpu=tuple(f"sm_{gpu.sm}" for gpu in old.gpus))
    inputs = inputs_for(Destination(source_of(old), folder, old), named)
    target = replace(inputs.target, gpus=old.gpus, gpu_visible=old.toolchain.gpu_visible)
    inputs = inputs._replace(target=target, request=asked)
    hazards = {h for part in joining.parts_of(inputs.project) for h in part.builds.hazards}
    same = asked == old.request and needs_of(inputs.project) == old.scanned
    if (
        same
        and old.recipe.compat.authors
        and all(set(one.recipe.patched) <= hazards for one in (old, *old.others))
    ):
        return old
    if asked == old.request and output.locks(folder):
        same = same or migrations.holds_its_packages(old)
    new = with_pins_of(old, _holding_toolchain(old, inputs))
    if not same or new.toolchain.torch != old.toolchain.torch:
        return new
    recipe = replace(
        old.recipe,
        patched=new.recipe.patched,
        jit=new.recipe.jit,
        jit_files=new.recipe.jit_files,
        compat=new.recipe.compat,
    )
    return replace(old, patches=new.patches, recipe=recipe, others=new.others)


def solved(old: Plan | None, inputs: SolverInputs) -> Plan:
    """Plan anew. Unless other versions are asked for, each stays as long as it serves."""
    if old is None:
        return plan_for(inputs)
    was, now = old.request, inputs.request
    same = all(getattr(was, flag) == getattr(now, flag) for flag in (*_PARTS, *_AGE, "strict"))
    if same and (now.prefer == "faithful" or old.pins):
        return with_pins_of(old, _holding_toolchain(old, inputs))
    return with_pins_of(old, plan_for(inputs))


def with_pins_of(old: Plan, new: Plan) -> Plan:
    """Carry the pins over, but for those that another date or the authors' lock now decides."""
    if not old.pins or any(getattr(old.request, f) != getattr(new.request, f) for f in _AGE):
        return new
    relocked = set(new.recipe.packages.locked) - set(old.recipe.packages.locked)
    names = set(map(name_of, relocked))
    pins = replace(old.pins, pip=tuple(x for x in old.pins.pip if name_of(x) not in names))
    # The digest tells neither of these, and they decide which files and versions there are.
    if (old.platform, old.python) != (new.platform, new.python):
        pins = replace(pins, digest="", conda_for=())
    return replace(new, pins=pins)


def _holding_toolchain(old: Plan, inputs: SolverInputs) -> Plan:
    """Plan with as much of the old toolchain as the GPU, the repo and the user allow."""
    limits = limits_of(old)
    free = plan_for(inputs)
    if chosen(free) == chosen(old):
        return free
    allowed = {(d.name, d.stated) for d in (*old.deviations, *free.deviations)}
    # The last parts give way first. Where torch itself must move, Python may yet stay.
    choices = [list(limits)[:count] for count in range(len(limits), 0, -1)]
    for names in (*choices, ["python"]):
        with contextlib.suppress(NoSolution):
            request = inputs.request.narrowed({name: limits[name] for name in names})
            held = plan_for(inputs._replace(request=request))
            if all((d.name, d.stated) in allowed for d in held.deviations if d.name in _PARTS):
                return _as_kept(held, names, old, free)
    return free


def _as_kept(held: Plan, names: list[str], old: Plan, free: Plan) -> Plan:
    """Word a plan whose parts `names` are the old one's as if no flag had chosen them."""
    same_gpus = old.gpus == held.gpus
    kept = migrations.why(old, held.why) if same_gpus else dict.fromkeys(names, _KEPT)
    why = {part: kept.get(part, text) for part, text in held.why.items()}
    if not same_gpus:
        why |= {"toolkit": _KEPT} if "cuda" in names and "toolkit" in why else {}
    deviations = [d for d in held.deviations if d.name not in names]
    deviations[:0] = (d for d in old.deviations if d.name in names)
    reasons = tuple(f"{part}: {reason}" for part, reason in why.items())
    if chosen(held) == chosen(old):
        reasons = old.reasons
    held = replace(held, request=free.request, flags=free.flags, deviations=tuple(deviations))
    return replace(held, reasons=reasons, why=why)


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
        "repos": {other.repo for other in plan.others},
        "builds": {install.path for install in plan.recipe.installs},
        "patched": {patch.file for patch in plan.patches},
    }
