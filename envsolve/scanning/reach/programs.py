"""The programs of libraries.toml that code starts, or looks for."""

import re
from collections.abc import Iterable

from envsolve.kb import Knowledge
from envsolve.model.project import Evidence, Use
from envsolve.scanning.tree import Tree


def named_in(tree: Tree, files: Iterable[str]) -> tuple[Use, ...]:
    """Return the first place of each, in a file that starts programs at all."""
    names = [name for library in Knowledge().libraries for name in library.programs]
    found: dict[str, Use] = {}
    for file in files:
        text = tree.text(file)
        starts = any(word in text for word in ("subprocess", "os.system", "which("))
        for name in (name for name in names if starts and name in text and name not in found):
            if match := re.search(rf"""(["']|_COMPILER=){re.escape(name)}(["']| -)""", text):
                found[name] = Use(name, Evidence(file, text.count("\n", 0, match.start()) + 1))
    return tuple(found.values())
