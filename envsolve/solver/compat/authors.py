"""Whether a repo was written before a release of torch changed what some code means."""

import datetime
from typing import Literal

from envsolve.kb.schema.removals import Removal
from envsolve.model import lazy
from envsolve.model.project import Project, Statement
from envsolve.model.project.compat import FILE_TIMES
from envsolve.model.specs import overlap, without_labels

# How long authors stay with a release after the next one broke their code.
STILL_IN_USE = datetime.timedelta(days=730)
# The folders whose files are about the repo around them.
_ABOUT_THE_REPO = lazy.compile(
    r"(?i)(^|/)(docs?|readme|requirements?|envs?|environments?|conda|docker|install|scripts?)(/.*)?$"
)


def written(project: Project, removal: Removal) -> Literal["before", "after", "unknown"]:
    """Judge by the torch that the authors state, else by the date. Any doubt makes it unknown."""
    own, date = own_statements(project), project.date
    later = [s for s in _on_torch(project) if not _admits(s, f"<{removal.version}")]
    is_recent = bool(date and date > removal.date + STILL_IN_USE)
    if own and is_before(own[0], removal):  # the most trusted
        is_ported = any(use.name in removal.brought for use in project.reach.uses)
        is_ported &= not (date and date < removal.date and _is_recorded(project))
        return "unknown" if later or is_recent or is_ported else "before"
    is_undisputed = not any(is_before(statement, removal) for statement in own)
    if is_recent or (is_undisputed and any(statement in own for statement in later)):
        return "after"
    is_old = date and date < removal.date and _is_recorded(project)
    return "before" if is_old and project.needs.uses_torch and not later else "unknown"


def own_statements(project: Project) -> list[Statement]:
    """Return the statements on torch, less those of a borrowed folder or a subproject."""
    return [s for s in _on_torch(project) if _is_own(project, s.evidence.file)]


def is_before(statement: Statement, removal: Removal) -> bool:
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
