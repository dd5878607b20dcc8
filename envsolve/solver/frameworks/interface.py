"""Whether a repo is written for a framework's old interface, and what of it cannot be restored."""

from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.kb.removals import Removed, find
from envsolve.kb.schema.sources import Removal
from envsolve.model.project import Project, Use
from envsolve.model.project.reach import is_within
from envsolve.model.versions import overlap, parse, without_labels
from envsolve.solver.packages.requirements import matches


def old_interfaces(project: Project, kb: Knowledge) -> Iterator[Removal]:
    """Yield each entry that restores a whole interface, if the repo is written for that."""
    for entry in kb.framework_removals:
        if entry.kind == "after" and entry.words and _is_written_before(entry, project, kb):
            yield entry


def _is_written_before(entry: Removal, project: Project, kb: Knowledge) -> bool:
    """The version that the authors state decides; else what the code uses."""
    used = {use.name for use in project.reach.uses if use.certainty != "guarded"}
    signs = [w for w in entry.words if any(is_within(name, f"{entry.module}.{w}") for name in used)]
    patterns, needs = kb.frameworks[entry.package].packages, project.needs.requirements
    own = (need for need in needs if matches(need.name, patterns) and not need.optional)
    spec = next((without_labels(need.spec) for need in own if need.spec), "")
    older, newer = overlap(spec, f"<{entry.version}"), overlap(spec, f">={entry.version}a0")
    if older != newer:
        return older
    return len(signs) > 1 or bool(project.date and project.date < entry.date and signs)


def unrestorable(project: Project, name: str, kb: Knowledge) -> Iterator[tuple[Removed, Use]]:
    """Yield the uses that keep a repo on older releases of that framework."""
    has_two = any(entry.package == name and entry.words for entry in kb.framework_removals)
    if not has_two or any(entry.package == name for entry in old_interfaces(project, kb)):
        for use in project.reach.uses:
            gone = find(use.name, kb) if use.certainty == "always" else None
            if gone and gone.package == name and gone.fatal and not gone.restored:
                yield gone, use


def restoring_needs(project: Project, name: str, version: str, kb: Knowledge) -> Iterator[str]:
    """Yield the requirements that restoring the repo's names takes on that release."""
    for entry in kb.framework_removals:
        is_due = entry.package == name and parse(version) >= parse(entry.version)
        if entry.needs and is_due and project.reach.uses_module(entry.module):
            yield from entry.needs
