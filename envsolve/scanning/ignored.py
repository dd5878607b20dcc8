"""Modules that a repo's .gitignore names: the authors' own, whoever publishes one of that name."""

import posixpath
import re
from pathlib import Path

from msgspec.structs import replace

from envsolve.model.files import decode
from envsolve.model.project import Evidence, Needs
from envsolve.scanning.dependencies.names import Names
from envsolve.scanning.listing import MAX_IGNORE_BYTES
from envsolve.scanning.tree import Tree

_NAMED = re.compile(r"(?:[^#!\s]*/)?(\w+)(?:\.py|/\*{0,2})?")


class Ignored:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._lines: dict[str, Evidence] = {}
        for path in _ignore_files(tree):
            for number, line in enumerate(_text(tree.root / path).splitlines(), 1):
                if named := _NAMED.fullmatch(line.strip()):
                    self._lines.setdefault(named[1], Evidence(path, number))

    def line_for(self, module: str) -> Evidence | None:
        """The line that leaves the module out, unless more than its name points to a package.

        A large package, or one that exists only in git, is often cloned into a repo and ignored.
        """
        line = self._lines.get(module)
        known = Names().by_module.get(module) if line else None
        if known and (known.url or known.heavy or self._code_has(known.known_by)):
            return None
        return line

    def _code_has(self, words: tuple[str, ...]) -> bool:
        texts = (self._tree.text(path) for path in self._tree.files if path.endswith(".py"))
        return bool(words) and any(word in text for text in texts for word in words)


def _ignore_files(tree: Tree) -> list[str]:
    """Where one could lie: in each folder with Python code in or under it."""
    folders = {""}
    for path in (path for path in tree.files if path.endswith(".py")):
        while (path := posixpath.dirname(path)) not in folders:
            folders.add(path)
    return [posixpath.join(folder, ".gitignore") for folder in sorted(folders)]


def _text(file: Path) -> str:
    try:
        if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_IGNORE_BYTES:
            return decode(file.read_bytes())
    except OSError:
        pass  # the listing has warned of it
    return ""


def without_ignored(tree: Tree, needs: Needs) -> Needs:
    """A package that only an import names is not installed for a module that is ignored."""
    if not any(requirement.found == "imported" for requirement in needs.requirements):
        return needs
    ignored, distributions = Ignored(tree), Names().distributions
    requirements, warnings = [], list(needs.warnings)
    for requirement in needs.requirements:
        name = requirement.name
        known = distributions.get(name) if requirement.found == "imported" else None
        modules = (known.modules or (name.replace("-", "_"),)) if known else ()
        line = next(filter(None, map(ignored.line_for, modules)), None)
        if line is None:
            requirements.append(requirement)
        elif not requirement.optional:
            warnings.append(
                f"{requirement.evidence} imports what {line} leaves out, so it may be the authors' "
                f"own. If they meant the published package, run: envsolve add {name}"
            )
    return replace(needs, requirements=tuple(requirements), warnings=tuple(warnings))
