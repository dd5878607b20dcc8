"""The versions and packages that a repo asks for, from wherever its authors wrote them."""

from collections.abc import Sequence

from msgspec.structs import replace

from envsolve.model.project import Index, Locked, Needs, Requirement
from envsolve.scanning.dependencies import discovery, locks, merging, metadata, procedure, ranking
from envsolve.scanning.dependencies.findings import Findings, Place, Trust
from envsolve.scanning.tree import Tree

MAX_WARNINGS = 30


def read_needs(
    tree: Tree, named: str = "", entries: Sequence[str] = (), extras: Sequence[str] = ()
) -> tuple[Needs, tuple[Locked, ...]]:
    """Read what the repo asks for, or only the dependency file `named` and its docs.

    The subprojects that hold one of `entries` count as the repo's own, and `extras` as required.
    """
    notebooks = [path for path in entries if path.endswith(".ipynb")]
    found = discovery.read(tree, named, entries, notebooks)
    packages = merging.merge(found, merging.third_party(found, notebooks), extras)
    statements = ranking.ranked(found)
    asked = [r.name for r in packages.requirements if not r.optional]
    asked += [s.name for s in statements if not locks.format_of(s.evidence.file)]
    commands = procedure.commands(found)
    warnings = list(dict.fromkeys([*found.contradictions, *found.warnings]))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"and {len(warnings) - MAX_WARNINGS} more like these"]
    needs = replace(
        packages,
        statements=statements,
        local_packages=procedure.local_packages(found),
        indexes=_indexes(found),
        awaited=tuple(dict.fromkeys(found.awaited)),
        computed=tuple(dict.fromkeys(found.computed)),
        commands=commands,
        clones=procedure.cloned_folders(found),
        python_path=tuple(dict.fromkeys(found.python_path)),
        extras=tuple(sorted({name for _, name in found.offered})),
        advised_extras=tuple(name for (_, name), place in found.extras if place.found == "docs"),
        subprojects=tuple(found.subprojects),
        uses_torch=found.uses_torch or any("torch" in name for name in asked),
        warnings=tuple(warnings),
    )
    return needs, tuple(found.locked)


def _indexes(found: Findings) -> tuple[Index, ...]:
    """Return each once. An optional one serves only what the repo does not get without it."""
    required = {m.requirement.name for m in found.packages if not m.requirement.optional}
    indexes: dict[str, Index] = {}
    for index, place in sorted(found.indexes, key=lambda pair: pair[1].optional):
        beside = {
            m.requirement.name
            for m in found.packages
            if m.place.file == place.file and (place.found != "docs" or m.place.line == place.line)
        }
        serves = sorted(beside - required if found.has_manifest else beside)
        if not place.optional:
            indexes.setdefault(index.url, index)
        elif serves:
            indexes.setdefault(index.url, replace(index, serves=tuple(serves)))
    return tuple(indexes.values())


def read_package(tree: Tree, folder: str) -> tuple[str, tuple[Requirement, ...]]:
    """The name of the distribution in `folder`, and what pip would install with it but torch."""
    found = Findings(tree)
    metadata.read_folder(found, folder, Place("", Trust.FILE))
    required = (r for r in merging.merge(found, {}).requirements if not r.optional)
    return metadata.distribution_name(found, folder) or "", tuple(required)
