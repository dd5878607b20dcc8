"""The versions and packages that a repo asks for, from wherever its authors wrote them."""

from envsolve.project import Index, LocalPackage, Needs
from envsolve.scanning.dependencies import discovery, imports, merging, ranking
from envsolve.scanning.dependencies.findings import Findings, Trust
from envsolve.scanning.tree import Tree

MAX_WARNINGS = 30


def read_needs(tree: Tree, named: str = "") -> Needs:
    """`named` is the dependency file that the user chose, if any."""
    found = Findings(tree)
    discovery.read_all(found, named)
    packages = merging.merge(found, imports.third_party(found))
    statements = ranking.ranked(found)
    indexes: dict[str, Index] = {}
    for index in found.indexes:
        indexes.setdefault(index.url, index)
    warnings = list(dict.fromkeys([*found.contradictions, *found.warnings]))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"and {len(warnings) - MAX_WARNINGS} more like these"]
    return Needs(
        statements=statements,
        requirements=packages.requirements,
        constraints=packages.constraints,
        conda_packages=packages.conda,
        local_packages=_local_packages(found),
        indexes=tuple(indexes.values()),
        uses_torch=found.uses_torch
        or any(s.name == "torch" for s in statements)
        or any("torch" in r.name and not r.optional for r in packages.requirements),
        unknown_imports=packages.unknown_imports,
        warnings=tuple(warnings),
    )


def _local_packages(found: Findings) -> tuple[LocalPackage, ...]:
    """In the order of installing: dependency files, then docs. A Dockerfile's only if alone."""
    told = [entry for entry in found.locals if entry[1] <= Trust.DOCS] or found.locals
    packages: dict[str, LocalPackage] = {}
    for package, _ in sorted(told, key=lambda entry: entry[1]):
        packages.setdefault(package.path, package)
    return tuple(packages.values())
