"""Old Python code on a new stack: the versions on which it runs as written, and what to restore."""

import datetime
import json
import sys
from typing import Literal

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.removals import Removed, first_torch, removed_uses
from envsolve.kb.schema.sources import Removal
from envsolve.model import lazy
from envsolve.model.plan import Compat, Plan, Restored
from envsolve.model.project import FILE_TIMES, Evidence, Project, Statement
from envsolve.model.requirements import spec_for
from envsolve.model.values import Value
from envsolve.model.versions import exact, overlap, parse, without_labels

# How long authors stay with a release after the next one broke their code.
_STILL_IN_USE = datetime.timedelta(days=730)
# The folders whose files are about the repo around them.
_ABOUT_THE_REPO = lazy.compile(
    r"(?i)(^|/)(docs?|readme|requirements?|envs?|environments?|conda|docker|install|scripts?)(/.*)?$"
)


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
    used = {call.removal for call in project.old_calls}  # by any script, not the entries alone
    enabled = []
    for removal in kb.removals:
        if removal.only_if_written:
            wanted = _written(project, removal) == removal.only_if_written
            if wanted and removal.only_if_written == "before":
                restored += _old_meaning(plan, project, removal)
        else:
            wanted = trusted if removal.unsafe else removal.only_if_used and removal.key in used
        if wanted:
            enabled.append(removal.key)
    recipe = replace(plan.recipe, compat=Compat(restored=tuple(restored), enabled=tuple(enabled)))
    return replace(plan, recipe=recipe, warnings=(*plan.warnings, *warnings))


def restored_json(compat: Compat, kb: Knowledge) -> bytes:
    """Return the table that the compatibility module in the environment works from."""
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
    places = [s.evidence for s in _own_statements(project) if _is_before(s, removal)]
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
    return f"{fact}, which {_release(removed)} removed and setup cannot restore: {removed.advice}."


def _may_lack(plan: Plan, removed: Removed, kb: Knowledge) -> bool:
    """Tell whether the plan admits a release of the package from after the removal."""
    if torch := first_torch(removed, kb):
        return parse(plan.torch.version) >= parse(torch)
    if removed.package == "python":
        return parse(plan.python) >= parse(removed.version)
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


def _written(project: Project, removal: Removal) -> Literal["before", "after", "unknown"]:
    """Date the code against a removal: by its stated torch, else its date. Doubt is unknown."""
    own, date = _own_statements(project), project.date
    later = [s for s in _on_torch(project) if not _admits(s, f"<{removal.version}")]
    is_recent = bool(date and date > removal.date + _STILL_IN_USE)
    if own and _is_before(own[0], removal):  # the most trusted
        is_ported = any(use.name in removal.brought for use in project.reach.uses)
        is_ported &= not (date and date < removal.date and _is_recorded(project))
        return "unknown" if later or is_recent or is_ported else "before"
    is_undisputed = not any(_is_before(statement, removal) for statement in own)
    if is_recent or (is_undisputed and any(statement in own for statement in later)):
        return "after"
    is_old = date and date < removal.date and _is_recorded(project)
    return "before" if is_old and project.needs.uses_torch and not later else "unknown"


def _own_statements(project: Project) -> list[Statement]:
    """Return the statements on torch, less those of a borrowed folder or a subproject."""
    return [s for s in _on_torch(project) if _is_own(project, s.evidence.file)]


def _is_before(statement: Statement, removal: Removal) -> bool:
    return not _admits(statement, f">={removal.version}")


def _on_torch(project: Project) -> list[Statement]:
    return [statement for statement in project.needs.statements if statement.name == "torch"]


def _admits(statement: Statement, spec: str) -> bool:
    return overlap(without_labels(statement.spec), spec)


def _is_own(project: Project, file: str) -> bool:
    home = _ABOUT_THE_REPO.sub("", file.rpartition("/")[0])
    main = (start.entry for start in project.reach.starts if not start.side)
    return not home or file == project.named_file or any(e.startswith(f"{home}/") for e in main)


def _is_recorded(project: Project) -> bool:
    """Tell whether the date is the code's own. A paper's or a licence's may be far earlier."""
    return project.date_basis in ("", FILE_TIMES)
