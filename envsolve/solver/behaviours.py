"""Which releases the authors wrote for: the stated ones, else those of the day of each line."""

import datetime
from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.kb.removals import first_torch
from envsolve.kb.schema.sources import Behaviour
from envsolve.model import lazy
from envsolve.model.plan import Authors
from envsolve.model.project import LICENCE, Evidence, Project
from envsolve.model.request import Request
from envsolve.model.versions import overlap, without_labels

# The folders whose files are about the repo around them.
_ABOUT_THE_REPO = lazy.compile(
    r"(?i)(^|/)(docs?|readme|requirements?|envs?|environments?|conda|docker|install|scripts?)(/.*)?$"
)


def authors_of(project: Project, request: Request, kb: Knowledge) -> Authors:
    needs, packages = project.needs, {behaviour.package for behaviour in kb.behaviours}
    asked = [(r.name, r.spec, r.evidence) for r in needs.requirements if r.name != "torch"]
    asked += [(s.name, s.spec, s.evidence) for s in needs.statements]
    stated = dict.fromkeys(
        (name, without_labels(spec))
        for name, spec, evidence in asked
        if name in packages and spec and _is_own(project, evidence.file)
    )
    date = project.date
    if project.date_basis or not date:  # the user knows better than an estimate
        date = request.as_of or (None if project.date_basis.startswith(LICENCE) else date)
    used = {use.name for use in project.reach.uses}
    doubted = (_release(b) for b in kb.behaviours if used.intersection(b.brought))
    return Authors(stated=tuple(stated), date=date, doubted=tuple(dict.fromkeys(doubted)))


def applies_before(behaviour: Behaviour, authors: Authors, kb: Knowledge) -> datetime.date | None:
    """Return the day before which a line was written if it is to get the entry, if there is one."""
    is_older = _states_older(behaviour, authors, kb)
    if is_older is False:
        return None
    if is_older:
        is_in_doubt = _release(behaviour) in authors.doubted
        return datetime.date.max if is_in_doubt == behaviour.in_doubt else None
    if behaviour.in_doubt:
        return None if authors.date else datetime.date.max
    if behaviour.kind == "setting":  # it holds for all lines, so the newest decides
        return datetime.date.max if authors.date and authors.date < behaviour.date else None
    return behaviour.date if authors.date else None


def uses(
    project: Project, authors: Authors, kb: Knowledge
) -> Iterator[tuple[Behaviour, Evidence, bool]]:
    """Yield each entry's first use on an older line, and whether that line's age is known."""
    for behaviour in kb.behaviours:
        found = [use for use in project.changed_uses if use.behaviour == behaviour.key]
        before = applies_before(behaviour, authors, kb) if found else None
        if before and not behaviour.in_doubt:
            is_whole = before == datetime.date.max or (authors.date or before) < before
            older = [use for use in found if is_whole or use.is_older]
            yield from ((behaviour, use.evidence, True) for use in older[:1])
        elif found and not (authors.date or behaviour.error or behaviour.in_doubt):
            may_be_older = project.date and project.date < behaviour.date
            if may_be_older and _states_older(behaviour, authors, kb) is None:
                yield behaviour, found[0].evidence, False


def _states_older(behaviour: Behaviour, authors: Authors, kb: Knowledge) -> bool | None:
    """Tell on which side of the release the first spec lies that is on one side."""
    versions = {behaviour.package: behaviour.version}
    if behaviour.package == "torchvision":  # the dates reach further back than the builds
        dates = kb.release_dates["torch"].dates
        versions["torch"] = max((day, v) for v, day in dates.items() if day <= behaviour.date)[1]
    elif torch := first_torch(behaviour, kb):
        versions["torch"] = torch
    for package, spec in authors.stated:
        if version := versions.get(package):
            older, newer = overlap(spec, f"<{version}"), overlap(spec, f">={version}")
            if older != newer:
                return older
    return None


def _release(behaviour: Behaviour) -> str:
    return f"{behaviour.package} {behaviour.version}"


def _is_own(project: Project, file: str) -> bool:
    """Tell whether a file speaks of the repo, and not of a borrowed folder or a subproject."""
    home = _ABOUT_THE_REPO.sub("", file.rpartition("/")[0])
    main = (start.entry for start in project.reach.starts if not start.side)
    return not home or file == project.named_file or any(e.startswith(f"{home}/") for e in main)
