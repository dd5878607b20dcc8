"""What old code means for a plan: the versions to prefer, what to restore, what to warn of."""

import datetime
import json
import sys

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.kb.removals import Removed, removed_uses
from envsolve.kb.schema.removals import Removal
from envsolve.model.plan import Plan
from envsolve.model.plan.compat import Compat, Restored
from envsolve.model.project import Evidence, Project
from envsolve.model.specs import exact, overlap
from envsolve.model.values import Value
from envsolve.model.versions import parse
from envsolve.solver.compat.authors import STILL_IN_USE, is_before, own_statements, written


class Limit(Value, frozen=True):
    package: str
    spec: str
    why: str
    restored: bool  # whether the code runs beyond the limit all the same


def preferred(project: Project, kb: Knowledge) -> tuple[Limit, ...]:
    """The versions on which the repo's code needs no change, loosest first. Each may yield."""
    limits: dict[tuple[str, str], Limit] = {}
    for removed, evidence in sorted(removed_uses(project, kb), key=lambda use: use[0].restored):
        patience = datetime.timedelta(0) if removed.changed else STILL_IN_USE
        if project.date and project.date > removed.date + patience:
            continue  # the authors had the release, so that line did not stop them
        package, version = removed.package, removed.version
        why = f"{evidence} uses {removed.name}, which {package} {version} removed"
        if package == "torchvision":
            package, version = "torch", _torch_beside(version, kb)
        limits.setdefault((package, version), Limit(package, f"<{version}", why, removed.restored))
    return tuple(limits[key] for key in sorted(limits, key=lambda k: parse(k[1]), reverse=True))


def with_compat(plan: Plan, project: Project, kb: Knowledge) -> Plan:
    """The plan with what setup restores, and a warning for each use that it cannot serve."""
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
    """restored.json: the rows that the compatibility module in the environment works from."""
    rows = [
        [r.module, r.kind, _since(r), names, r.keywords, r.shown_to_probes]
        for r in kb.removals
        if (names := {name: target for name, target in r.names.items() if target})
        and (r.key in compat.enabled or not (r.only_if_used or r.only_if_written or r.unsafe))
    ]
    return ("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n").encode()


def _old_meaning(plan: Plan, project: Project, removal: Removal) -> list[Restored]:
    """Any line may rest on it, so its evidence is the authors' torch, or else a first script."""
    if parse(plan.torch.version) < parse(removal.version):
        return []
    places = [s.evidence for s in own_statements(project) if is_before(s, removal)]
    places += (Evidence(file, 1) for file in project.reach.files)
    return [Restored(removal.what, f"torch {removal.version}", place) for place in places[:1]]


def _since(removal: Removal) -> tuple[bool, tuple[int, ...]]:
    """Whether the version to compare is Python's, and the least one that needs the entry."""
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


def _torch_beside(torchvision: str, kb: Knowledge) -> str:
    """The first torch whose torchvision is that one or later; else one past the last known."""
    paired = [t for t in kb.torches.values() if t.torchvision]
    later = (t.version for t in paired if parse(t.torchvision) >= parse(torchvision))
    beyond = str(max(map(parse, kb.torches)).major + 1)
    return min(later, key=parse, default=beyond).removesuffix(".0")


def _may_lack(plan: Plan, removed: Removed, kb: Knowledge) -> bool:
    """Whether the plan admits a release of the package from after the removal."""
    if removed.package == "torchvision":
        return parse(plan.torch.version) >= parse(_torch_beside(removed.version, kb))
    if version := {"python": plan.python, "torch": plan.torch.version}.get(removed.package):
        return parse(version) >= parse(removed.version)
    packages = plan.recipe.packages
    spec = _spec_of(removed.package, (*packages.requirements, *packages.constraints))
    as_of = dict(packages.dates).get(removed.package, packages.as_of)
    if (
        as_of
        and as_of < removed.date
        and removed.package not in packages.undated
        and not exact(spec)
    ):
        return False
    return overlap(f"{spec},>={removed.version}".lstrip(","))


def _spec_of(package: str, lines: tuple[str, ...]) -> str:
    spec = SpecifierSet()
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        if canonicalize_name(requirement.name) == package:
            spec &= requirement.specifier
    return str(spec)
