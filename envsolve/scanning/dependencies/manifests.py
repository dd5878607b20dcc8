"""Where a package's own manifest states its needs, what the docs and other lists may add."""

from msgspec.structs import replace

from envsolve.model.versions import overlap
from envsolve.scanning.dependencies import pip
from envsolve.scanning.dependencies.findings import Findings, Mention, Place, Trust
from envsolve.scanning.dependencies.layout import folder_of, name_of


def outrank(found: Findings, declared: list[Mention]) -> None:
    """Let the docs add only what is unconditional, and replace no range that is `declared`."""
    stated = {m.requirement.name: m.requirement for m in declared if _is_required(m)}
    if not stated:
        return
    found.has_manifest = True
    found.mentioned = [(p, at.as_optional() if at.purpose else at) for p, at in found.mentioned]
    for at, mention in enumerate(found.packages):
        r, own = mention.requirement, stated.get(mention.requirement.name)
        if r.found != "docs" or r.optional:
            continue
        replaces = own and own.spec and r.url
        if own and replaces and not (mention.place.purpose or mention.place.platform):
            found.contradictions.append(
                f"the repo contradicts itself on {r.name}: following {own.spec} "
                f"({own.evidence}), though {r.evidence} says {r.url}"
            )
        if replaces or mention.place.purpose:
            found.packages[at] = replace(mention, requirement=replace(r, optional=True))


def _is_required(mention: Mention) -> bool:
    return mention.kind == "install" and not (mention.place.optional or mention.place.building)


def is_superseded(found: Findings, path: str) -> bool:
    """Whether a list contradicts the pyproject.toml beside it, which is taken to be newer."""
    manifest = [
        m.requirement
        for m in found.packages
        if name_of(m.place.file) == "pyproject.toml" and _is_required(m)
        if folder_of(m.place.file) == folder_of(path)
    ]
    if not manifest or (path, False) in found.read:
        return False
    start, visited, installed = len(found.packages), set(found.read), found.locals[:]
    with found.forgetting(claims=True):
        pip.read_file(found, Place(path, Trust.FILE))
        listed = {m.requirement.name: m.requirement for m in found.packages[start:]}
    found.read, found.locals = visited, installed
    for own in manifest:
        other = listed.get(own.name)
        if other and not (own.marker or other.marker or overlap(own.spec, other.spec)):
            found.contradictions.append(
                f"{path} is not followed: it has {other.name}{other.spec}, "
                f"and {own.evidence} has {own.spec}"
            )
            return True
    return False
