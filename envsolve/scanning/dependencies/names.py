"""What a package is called on PyPI, given its name in an import, in conda or in a git URL."""

import difflib
import fnmatch
import re
import sys
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from envsolve.kb import Knowledge
from envsolve.kb.schema.naming import KnownDistribution, Role
from envsolve.model.project import Requirement


class Names:
    def __init__(self) -> None:
        distributions = Knowledge().imports
        aliases = Knowledge().names
        self.distributions = {d.name: d for d in distributions}
        self.by_module = {module: d for d in distributions for module in modules_of(d)}
        # The first Python without each module that was dropped.
        self.removed = {m: p.version for p in Knowledge().pythons.values() for m in p.removed}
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

    def is_standard(self, module: str) -> bool:
        """Whether some release of Python has it."""
        if module in sys.stdlib_module_names or module in self.removed:
            return True
        return self.has_role(module.lower(), "stdlib")


class ModuleProviders:
    """Which distribution holds a top-level module, given what a repo requires."""

    def __init__(self, names: Names, requirements: Iterable[Requirement]) -> None:
        self._names = names
        self._by_spelling: dict[str, str] = {}
        self._by_prefix: dict[str, str] = {}  # a guess: `taming` of taming-transformers
        self._from_urls = []
        self._unknown = []  # required, and in no table
        for r in sorted(requirements, key=lambda r: r.optional):
            plain = letters(r.name)
            short = plain.removeprefix("python").removeprefix("py")
            for key in (names.family(r.name), plain, short):
                self._by_spelling.setdefault(key, r.name)
            if r.name not in names.distributions and not r.name.startswith("torch-"):
                self._by_prefix.setdefault(r.name.partition("-")[0], r.name)
            if not (r.optional or names.knows(r.name)):
                self._unknown.append(r.name)
            if r.name_from_url:
                self._from_urls.append(r.name)

    def of(self, module: str) -> str:
        """Return the distribution's name; empty if it is not known."""
        if known := self._names.by_module.get(module):
            return self._by_spelling.get(known.name, known.name)
        plain = letters(module)
        # A git URL gives only its repo's name: py-thin-plate-spline holds `thinplate`.
        alike = (name for name in self._from_urls if len(plain) > 4 and plain in letters(name))
        found = self._by_spelling.get(plain) or self._by_prefix.get(module) or next(alike, "")
        return found or next((name for name in self._unknown if _resembles(plain, name)), "")


def _resembles(module: str, name: str) -> bool:
    """As fastchat does fschat, reverb dm-reverb, and trak traker."""
    return len(module) > 3 and difflib.SequenceMatcher(None, module, letters(name)).ratio() >= 0.8


def modules_of(distribution: KnownDistribution) -> tuple[str, ...]:
    return distribution.modules or (distribution.name.replace("-", "_"),)


def _matches(name: str, pattern: str) -> bool:
    if pattern.endswith("*") and pattern.count("*") == 1:  # fnmatch would compile a regex
        return name.startswith(pattern[:-1])
    return fnmatch.fnmatchcase(name, pattern) if "*" in pattern else name == pattern


def normal(name: str) -> str:
    return str(canonicalize_name(name))


def letters(name: str) -> str:
    """A name without case or punctuation, to compare a folder, a title and a repo."""
    return re.sub(r"[\W_]", "", name.lower())
