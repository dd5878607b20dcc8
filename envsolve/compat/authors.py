"""Whether a repo was written before a release of torch changed what some code means."""

import datetime
import re
from typing import Literal

from envsolve.kb.schema.removals import Removal
from envsolve.project import Project
from envsolve.specs import overlap

# How long authors stay with a release after the next one broke their code.
STILL_IN_USE = datetime.timedelta(days=730)


def written(project: Project, removal: Removal) -> Literal["before", "after", "unknown"]:
    """By the torch that the authors state, else by the repo's date."""
    stated = [
        re.sub(r"\+[\w.]+", "", s.spec) for s in project.needs.statements if s.name == "torch"
    ]
    earlier = bool(stated) and not overlap(stated[0], f">={removal.version}")  # the most trusted
    later = any(not overlap(spec, f"<{removal.version}") for spec in stated)
    if earlier != later:
        return "before" if earlier else "after"
    if project.date and project.date < removal.date:
        return "before"
    if project.date and project.date > removal.date + STILL_IN_USE:
        return "after"
    return "unknown"
