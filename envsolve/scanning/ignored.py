"""Modules that a repo's .gitignore names: the authors' own, whoever publishes one of that name."""

import re

from msgspec.structs import replace

from envsolve.model.project import Evidence, Needs
from envsolve.scanning.dependencies.names import Names, modules_of
from envsolve.scanning.tree import Tree

_NAMED = re.compile(r"(?:[^#!\s]*/)?(\w+)(?:\.py|/\*{0,2})?")


class Ignored:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._lines: dict[str, Evidence] = {}
        for path, lines in tree.gitignores.items():
            if any(file.startswith(path.removesuffix(".gitignore")) for file in tree.python_files):
                for number, line in enumerate(lines, 1):
                    if named := _NAMED.fullmatch(line.strip()):
                        self._lines.setdefault(named[1], Evidence(path, number))

    def line_for(self, module: str) -> Evidence | None:
        """The line that leaves the module out, unless more than its name points to a package.

        A large package, or one that exists only in git, is often cloned into a repo and ignored.
        """
        line = self._lines.get(module)
        known = Names().by_module.get(module) if line else None
        if known is None:
            return line
        texts = map(self._tree.text, self._tree.python_files)
        is_used = any(word in text for text in texts for word in known.known_by)
        return None if known.url or known.heavy or is_used else line


def without_ignored(tree: Tree, needs: Needs) -> Needs:
    """Drop each package that only an import names, where .gitignore names that module."""
    if not any(requirement.found == "imported" for requirement in needs.requirements):
        return needs
    ignored, distributions = Ignored(tree), Names().distributions
    requirements, warnings = [], list(needs.warnings)
    for requirement in needs.requirements:
        name = requirement.name
        known = distributions.get(name) if requirement.found == "imported" else None
        modules = modules_of(known) if known else ()
        line = next(filter(None, map(ignored.line_for, modules)), None)
        if line is None:
            requirements.append(requirement)
        elif not requirement.optional:
            warnings.append(
                f"{requirement.evidence} imports what {line} leaves out, so it may be the authors' "
                f"own. If they meant the published package, run: envsolve add {name}"
            )
    return replace(needs, requirements=tuple(requirements), warnings=tuple(warnings))
