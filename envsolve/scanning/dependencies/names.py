"""What a package is called on PyPI, given its name in an import, in conda or in a git URL."""

import fnmatch
import re

from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.kb.schema.naming import Role


class Names:
    def __init__(self) -> None:
        distributions = Knowledge().imports
        aliases = Knowledge().names
        self.distributions = {d.name: d for d in distributions}
        self.by_module = {
            module: d for d in distributions for module in d.modules or (d.name.replace("-", "_"),)
        }
        self.renamed = {old: a.name for a in aliases if a.name for old in a.old}
        self.from_conda = {name: a.name for a in aliases if a.name for name in a.conda}
        self.from_git = {name: a.name for a in aliases if a.name for name in a.git}
        self._patterns: dict[Role | None, list[str]] = {}
        for alias in aliases:
            self._patterns.setdefault(alias.role, []).extend(alias.patterns)

    def has_role(self, name: str, role: Role) -> bool:
        return any(_matches(name, pattern) for pattern in self._patterns.get(role, ()))

    def family(self, name: str) -> str:
        """The listed distribution that `name` stands in for: `cupy` for `cupy-cuda11x`."""
        if name in self.distributions:
            return name
        found = (d for d in self.distributions.values() for p in d.also if _matches(name, p))
        return next((d.name for d in found), name)

    def knows(self, name: str) -> bool:
        return self.family(name) in self.distributions


def _matches(name: str, pattern: str) -> bool:
    if pattern.endswith("*") and pattern.count("*") == 1:
        return name.startswith(pattern[:-1])
    return fnmatch.fnmatchcase(name, pattern) if "*" in pattern else name == pattern


def normal(name: str) -> str:
    return str(canonicalize_name(name))


def letters(name: str) -> str:
    """A name without case or punctuation, to compare a folder, a title and a repo."""
    return re.sub(r"[\W_]", "", name.lower())
