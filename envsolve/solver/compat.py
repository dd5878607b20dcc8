"""Old Python code on a new stack: the versions on which it runs as written, and what to restore."""

import datetime
import json
import sys
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.removals import Removed, first_torch, removed_uses
from envsolve.kb.schema.sources import Behaviour, Removal
from envsolve.model.plan import Compat, Plan, Restored
from envsolve.model.project import Evidence, Project
from envsolve.model.project.reach import is_within
from envsolve.model.requirements import spec_for
from envsolve.model.values import Value
from envsolve.model.versions import exact, overlap, parse
from envsolve.solver import behaviours, on_windows
from envsolve.solver.frameworks.interface import old_interfaces

# How long authors stay with a release after the next one broke their code.
_STILL_IN_USE = datetime.timedelta(days=730)


class Preference(Value, frozen=True):
    package: str
    spec: str
    why: str
    restored: bool  # whether the code runs beyond the limit all the same


def preferred(project: Project, kb: Knowledge) -> tuple[Preference, ...]:
    """Return the limits within which the repo's code needs no change, loosest first."""
    limits: dict[tuple[str, str], Preference] = {}
    for removed, evidence in sorted(removed_uses(project, kb), key=lambda use: use[0].restored):
        patience = datetime.timedelta(0) if removed.changed else _STILL_IN_USE
        if project.date and project.date > removed.date + patience:
            continue  # the authors had the release, so that line did not stop them
        package, version = removed.package, removed.version
        why = f"{evidence} uses {removed.name}, which {package} {version} removed"
        if torch := first_torch(removed, kb):
            package, version = "torch", torch
        limits.setdefault(
            (package, version), Preference(package, f"<{version}", why, removed.restored)
        )
    return tuple(limits[key] for key in sorted(limits, key=lambda k: parse(k[1]), reverse=True))


def with_compat(plan: Plan, project: Project, kb: Knowledge) -> Plan:
    """Return the plan with what setup restores, and a warning for each use that it cannot serve."""
    trusted = plan.request.trust_checkpoints
    restored, warnings = [], []
    for removed, evidence in removed_uses(project, kb):
        if not _may_lack(plan, removed, kb):
            continue
        if removed.restored:
            restored.append(Restored(removed.name, _release(removed), evidence))
        else:
            warnings.append(_warning(removed, evidence))
    of_frameworks = tuple(_for_frameworks(plan, project, kb))
    used = {call.removal for call in project.old_calls}  # by any script, not the entries alone
    enabled = tuple(
        r.key for r in kb.removals if (trusted if r.unsafe else r.only_if_used and r.key in used)
    )
    for old in old_interfaces(project, kb):
        uses = (use for use in project.reach.uses if is_within(use.name, old.module))
        if old.key in of_frameworks and (use := next(uses, None)):
            restored.insert(0, Restored(old.what, _release(old), use.evidence, changed=True))
    enabled += of_frameworks
    authors = behaviours.authors_of(project, plan.request, kb)
    for behaviour, evidence, is_certain in behaviours.uses(project, authors, kb):
        if not _may_lack(
            plan, replace(behaviour, version=behaviour.begun or behaviour.version), kb
        ):
            continue
        if is_certain:
            restored.append(Restored(behaviour.what, _release(behaviour), evidence, changed=True))
        else:
            warnings.append(
                f"{evidence} may rest on {behaviour.what}, which {_release(behaviour)} changed. "
                f"Nothing but its licence dates the repo: if it is older, pass --as-of."
            )
    if plan.platform == "win-64":
        warnings += on_windows.warnings(project, kb)
    compat = Compat(restored=tuple(restored), enabled=enabled, authors=authors)
    recipe = replace(plan.recipe, compat=compat)
    return replace(plan, recipe=recipe, warnings=(*plan.warnings, *warnings))


def _for_frameworks(plan: Plan, project: Project, kb: Knowledge) -> Iterator[str]:
    """Yield the keys of the entries that the plan's JAX and TensorFlow get."""
    planned, old = {one.name: one for one in plan.frameworks}, list(old_interfaces(project, kb))
    for entry in kb.framework_removals:
        framework = planned.get(entry.package)
        if framework is None or parse(framework.version) < parse(entry.version):
            continue
        if (framework.cuda or entry.kind != "before") and (entry in old or not entry.words):
            yield entry.key


def restored_json(compat: Compat, kb: Knowledge, *, windows: bool = False) -> bytes:
    """Return the table that the compatibility module in the environment works from."""
    rows = list(on_windows.rows(kb)) if windows else []
    for r in (*kb.removals, *(r for r in kb.framework_removals if r.key in compat.enabled)):
        names = {name: target for name, target in r.names.items() if target}
        if names and (r.key in compat.enabled or not (r.only_if_used or r.unsafe)):
            rows.append([r.module, r.kind, _since(r), names, r.keywords, r.shown_to_probes])
    # Of two changes to one name, the older is put around the newer.
    for b in sorted(kb.behaviours, key=lambda b: b.date, reverse=True):
        before = behaviours.applies_before(b, compat.authors, kb) if compat.authors else None
        if before:
            since = (False, parse(b.begun or b.version).release)
            rows.append(
                [
                    b.module,
                    b.kind,
                    since,
                    b.names,
                    b.values,
                    b.key,
                    b.layers,
                    b.package,
                    str(before),
                ]
            )
    return ("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n").encode()


def _since(removal: Removal) -> tuple[bool, tuple[int, ...]]:
    """Return whether the version to compare is Python's, and the least that needs the entry."""
    if removal.package == "python":
        return True, parse(removal.version).release
    # A package may be answered in a module of Python's, which does not tell its version.
    standard = removal.module in sys.stdlib_module_names
    return standard, () if standard else parse(removal.version).release


def _release(removed: Removed | Removal | Behaviour) -> str:
    return f"{'Python' if removed.package == 'python' else removed.package} {removed.version}"


def _warning(removed: Removed, evidence: Evidence) -> str:
    fact = f"{evidence} uses {removed.name}"
    return f"{fact}, which {_release(removed)} removed and setup cannot restore: {removed.advice}."


def _may_lack(plan: Plan, removed: Removed | Behaviour, kb: Knowledge) -> bool:
    """Tell whether the plan admits a release of the package from after the removal."""
    if torch := first_torch(removed, kb):
        return plan.torch is not None and parse(plan.torch.version) >= parse(torch)
    if removed.package == "python":
        return parse(plan.python) >= parse(removed.version)
    for framework in (one for one in plan.frameworks if one.name == removed.package):
        return parse(framework.version) >= parse(removed.version)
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
