"""Code that was written on Linux, in a plan for Windows: what is mended, and what is only told."""

from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.model.project import Project
from envsolve.model.project.reach import is_within


def warnings(project: Project, kb: Knowledge) -> Iterator[str]:
    uses = [use for use in project.reach.uses if use.certainty != "guarded"]
    for entry in kb.linux_only:
        found = (use for use in uses if any(is_within(use.name, name) for name in entry.uses))
        if use := next(found, None):
            yield f"{use.evidence} uses {use.name}. {entry.warning}"


def rows(kb: Knowledge) -> Iterator[list[object]]:
    """Yield the rows that restored.json gains."""
    for entry in kb.linux_only:
        for module, names in entry.modules.items():
            yield [module, entry.kind, (False, ()), names, entry.keywords, False]
