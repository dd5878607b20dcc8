"""Which of the pinned releases pip cannot install as they are published.

pip has no way to pass over a package's limits from a requirements file, refuses malformed ones,
and builds an sdist with today's tools alone.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.model.files import text_of
from envsolve.model.plan import Plan
from envsolve.model.requirements import name_of
from envsolve.model.versions import rules_out
from envsolve.planning.fetching.dependency import Dependency, OptionalParts
from envsolve.planning.pinning.metadata import Declared, holds, parsed


def unfit(declared: Mapping[str, Declared], versions: Mapping[str, str], plan: Plan) -> set[str]:
    """`versions` is all that pip will find or install; a URL's is empty."""
    found = set()
    extras: dict[str, set[str]] = {name: set() for name in declared}
    waiting = list(declared)
    while waiting:
        name = waiting.pop()
        lines = list(map(parsed, declared[name].requires))
        # pip 25 takes the two sides of `===` in a marker for versions, and stops.
        is_readable = all(need and " === " not in str(need.marker) for need in lines)
        if not is_readable or rules_out(declared[name].python, f"{plan.python}.99"):
            found.add(name)
        for need in filter(None, lines):
            if not any(holds(need, extra, plan) for extra in ("", *extras[name])):
                continue
            other = name_of(need.name)
            if need.url or other not in versions or rules_out(str(need.specifier), versions[other]):
                found.add(name)
            if other in extras and not (more := set(map(name_of, need.extras))) <= extras[other]:
                extras[other] |= more
                waiting.append(other)
    return found


class Sdist:
    def __init__(self, root: Path, kb: Knowledge) -> None:
        self._kb, self._source = kb, Dependency(root, ".", OptionalParts(), kb)
        self._script = text_of(root / "setup.py") + text_of(root / "pyproject.toml")

    @property
    def needs_toolchain(self) -> bool:
        return self._source.compiles == "cuda" or (
            self._source.compiles == "c++" and "cpp_extension" in self._script
        )

    @property
    def needs_other_tools(self) -> bool:
        """Whether it needs older ones than pip takes, or more than it declares."""
        signs = (tools.sign for tools in self._kb.build_tools if tools.sign)
        return not self._source.isolated or any(re.search(s, self._script) for s in signs)
