"""The modules by which to see that the packages that the user asked for work."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from envsolve.model.files import text_of
from envsolve.model.requirements import name_of
from envsolve.setup.context import Setup

LABEL = "import of "  # before a package's name, where an entry's would stand
_NO_PACKAGE = re.compile(r"_.*|tests?|docs?|examples?|scripts?|benchmarks?|tools|setup|conftest")


def modules(setup: Setup) -> Iterator[tuple[str, str]]:
    """Yield the name of each such package, and its main module."""
    added = setup.plan.request.added
    folders = setup.metadata_folders() if added else {}
    for name in dict.fromkeys(name_of(Requirement(line).name) for line in added):
        found = [m for m in _tops(folders[name]) if m.isidentifier()] if name in folders else []
        found = [module for module in found if not _NO_PACKAGE.fullmatch(module)]
        own = (m for m in found if name_of(m) == name), (m for m in found if name_of(m) in name)
        if found:
            yield name, next(own[0], None) or next(own[1], found[0])


def _tops(info: Path) -> list[str]:
    paths = (row[0] for row in csv.reader(text_of(info / "RECORD").splitlines()) if row)
    code = (path for path in paths if path.endswith((".py", ".so", ".pyd")))
    tops = {re.split(r"[./]", path)[0] for path in code}
    return sorted(tops | set(text_of(info / "top_level.txt").split()))
