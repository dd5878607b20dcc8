"""The imports in Python text, matched by line.

That is many times faster than the syntax tree that `probe.uses` reads, so it serves for a whole
repo, and for Python 2 and broken files.
"""

import re
from collections.abc import Sequence

from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES, Import

STRING_OR_COMMENT = re.compile(
    r"""#.*|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|'''[\s\S]*?(?:'''|\Z)"""
    r"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"""
)
_STATEMENT = re.compile(
    r"^([ \t]*)(try|except|if|elif|else|finally|def|async|class|with|for|while|import|from)\b(.*)",
    re.M,
)
_IMPORT = re.compile(r"(?:^|[;:])\s?(?:from ([\w.]+) import\b([^;]*)|import ([^;]+))")


def imports_in(text: str) -> list[Import]:
    """Return each import, with the names that stand on its first line."""
    last = text.rfind("import")
    if last < 0:
        return []
    text = text[:last] + text[last:].partition("\n")[0]
    text = STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    imports = []
    blocks: list[tuple[int, int]] = []  # the indent and the certainty of each open one
    line, position = 1, 0
    for statement in _STATEMENT.finditer(text):
        indent, keyword, rest = len(statement[1]), statement[2], statement[3]
        while blocks and blocks[-1][0] >= indent:
            blocks.pop()
        certainty = blocks[-1][1] if blocks else ALWAYS
        if keyword not in ("import", "from"):
            certainty = max(certainty, _certainty_within(keyword, rest))
            blocks.append((indent, certainty))
        if keyword == "import" or "import" in rest:
            line += text.count("\n", position, statement.start())
            position = statement.start()
            for source, names, modules in _IMPORT.findall(" ".join(statement[0].split())):
                for written in (source or modules).split(","):
                    module = written.strip().partition(" ")[0]
                    imports.append(import_of(module, line, certainty, re.findall(r"\w+", names)))
    return imports


def _certainty_within(keyword: str, rest: str) -> int:
    if keyword in ("try", "except") or re.search(r"TYPE_CHECKING|suppress|(?i:available)", rest):
        return GUARDED
    return ALWAYS if keyword in ("class", "with") else SOMETIMES


def import_of(written: str, line: int, certainty: int, names: Sequence[str] = ()) -> Import:
    """Return the import of a module whose name may start with dots."""
    module = written.lstrip(".")
    return Import(module, len(written) - len(module), tuple(names), line, certainty, "")


def top_of(module: str) -> str:
    """Return the part of a dotted name that a distribution installs: `a` of `a.b`."""
    return ".".join(module.split(".")[: 2 if module.startswith("google.") else 1])
