"""What old code means for a plan: what to restore, and what to warn of."""

import json
import sys

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.removals import Removed, removed_uses
from envsolve.kb.schema.removals import Removal
from envsolve.model.plan import Plan
from envsolve.model.plan.compat import Compat, Restored
from envsolve.model.project import Evidence, Project
from envsolve.model.requirements import spec_for
from envsolve.model.specs import exact, overlap
from envsolve.model.versions import parse
from envsolve.solver.compat.authors import is_before, own_statements, written
from envsolve.solver.compat.preferences import torch_beside


def with_compat(plan: Plan, project: Project, kb: Knowledge) -> Plan:
    """Return the plan with what setup restores, and a warning for each use that it cannot serve."""
    trusted = plan.request.trust_checkpoints
    restored, warnings = [], []
    for removed, evidence in removed_uses(project, kb):
        if not _may_lack(plan, removed, kb):
            continue
        if removed.restored and (trusted or not removed.unsafe):
            restored.append(Restored(removed.name, _release(removed), evidence))
        else:
            warnings.append(_warning(removed, evidence))
    used = {call.removal for call in project.old_calls}  # by any script, not the entries alone
    enabled = []
    for removal in kb.removals:
        if removal.only_if_written:
            wanted = written(project, removal) == removal.only_if_written
            if wanted and removal.only_if_written == "before":
                restored += _old_meaning(plan, project, removal)
        else:
            wanted = trusted if removal.unsafe else removal.only_if_used and removal.key in used
        if wanted:
            enabled.append(removal.key)
    recipe = replace(plan.recipe, compat=Compat(restored=tuple(restored), enabled=tuple(enabled)))
    return replace(plan, recipe=recipe, warnings=(*plan.warnings, *warnings))


def table(compat: Compat, kb: Knowledge) -> bytes:
    """Return restored.json, which the compatibility module in the environment works from."""
    rows = []
    for r in kb.removals:
        names = {name: target for name, target in r.names.items() if target}
        is_optional = r.only_if_used or r.only_if_written or r.unsafe
        if names and (r.key in compat.enabled or not is_optional):
            rows.append([r.module, r.kind, _since(r), names, r.keywords, r.shown_to_probes])
    return ("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n").encode()


def _old_meaning(plan: Plan, project: Project, removal: Removal) -> list[Restored]:
    """Report a restored meaning. Any line may rest on it, so the authors' torch is its evidence."""
    if parse(plan.torch.version) < parse(removal.version):
        return []
    places = [s.evidence for s in own_statements(project) if is_before(s, removal)]
    places += (Evidence(file, 1) for file in project.reach.files)
    return [Restored(removal.what, f"torch {removal.version}", place) for place in places[:1]]


def _since(removal: Removal) -> tuple[bool, tuple[int, ...]]:
    """Return whether the version to compare is Python's, and the least that needs the entry."""
    if removal.package == "python":
        return True, parse(removal.version).release
    # A package may be answered in a module of Python's, which does not tell its version.
    standard = removal.module in sys.stdlib_module_names
    return standard, () if standard else parse(removal.version).release


def _release(removed: Removed) -> str:
    return f"{'Python' if removed.package == 'python' else removed.package} {removed.version}"


def _warning(removed: Removed, evidence: Evidence) -> str:
    fact = f"{evidence} uses {removed.name}"
    if removed.unsafe:
        return (
            f"{fact}. From {_release(removed)} that refuses files that hold other objects than "
            f"arrays, as they can run code. If you trust yours, pass --trust-checkpoints, or "
            f"{removed.advice}."
        )
    return f"{fact}, which {_release(removed)} removed and setup cannot restore: {removed.advice}."


def _may_lack(plan: Plan, removed: Removed, kb: Knowledge) -> bool:
    """Tell whether the plan admits a release of the package from after the removal."""
    if removed.package == "torchvision":
        return parse(plan.torch.version) >= parse(torch_beside(removed.version, kb))
    if version := {"python": plan.python, "torch": plan.torch.version}.get(removed.package):
        return parse(version) >= parse(removed.version)
    packages = plan.recipe.packages
    spec = spec_for(removed.package, (*packages.requirements, *packages.constraints))
    as_of = dict(packages.dates).get(removed.package, packages.as_of)
    if (
        as_of
        and as_of < removed.date
        and removed.package not in packages.undated
        and not exact(spec)
    ):
        return False
    return overlap(spec, f">={removed.version}")
